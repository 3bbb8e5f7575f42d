package rr

import (
	"os"
	"testing"
)

func TestOnce(t *testing.T) {
	if os.Mkdir("seen", 0o700) == nil {
		t.Fatal("the first time")
	}
}

func TestSum(t *testing.T) {}
