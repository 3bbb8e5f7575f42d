package nb
import "testing"
func TestA(t *testing.T){ x }
