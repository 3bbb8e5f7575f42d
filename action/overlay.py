"""Run by the job's Python. Makes an empty environment that also sees the job's packages, after its own."""

import os
import site
import subprocess
import sys
import venv


def main(folder: str, python: str) -> None:
    venv.create(folder, clear=True, symlinks=os.name != "nt")
    ask = "import os, sys, sysconfig; sys.stdout.buffer.write(os.fsencode(sysconfig.get_path('purelib')))"
    own = os.fsdecode(subprocess.check_output([python, "-I", "-c", ask]))
    jobs = [site.getusersitepackages()] * bool(site.ENABLE_USER_SITE) + site.getsitepackages()
    # A plain path would not do: an editable install is itself a .pth file in one of those folders.
    with open(os.path.join(own, "job.pth"), "w", encoding="ascii") as file:
        file.writelines(f"import site; site.addsitedir({each!a})\n" for each in jobs if os.path.isdir(each))


if __name__ == "__main__":
    main(*sys.argv[1:])
