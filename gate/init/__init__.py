"""What `gate init` puts into a repository: a starter ledger, the pre-push hook and the workflows."""
