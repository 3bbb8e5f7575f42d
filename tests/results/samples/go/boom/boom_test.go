package boom

import "testing"

func TestSum(t *testing.T) {}

func TestTake(t *testing.T) { panic("empty") }

func TestLater(t *testing.T) { t.Fatal("never seen") }
