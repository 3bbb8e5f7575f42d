package queue

import "testing"

func TestSettle(t *testing.T) {
	t.Run("eur", func(t *testing.T) { t.Run("in cash", func(t *testing.T) { t.Fatal("late") }) })
	t.Run("usd", func(t *testing.T) {})
}

func TestOwn(t *testing.T) {
	t.Run("eur", func(t *testing.T) { t.Fatal("late") })
	t.Error("the parent's own")
}

func TestSum(t *testing.T) {}
