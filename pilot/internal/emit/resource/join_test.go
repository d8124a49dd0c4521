package resource

import (
	"strings"
	"testing"
)

func TestAResourceInPartsIsTheSameOnTheWire(t *testing.T) {
	for _, size := range []int{0, 10, leastInParts} {
		parts := []string{"head", "", strings.Repeat("x", size), "tail"}
		joined, whole := Join("a", RouteType, parts), Frame(Other, "a", RouteType, []byte(strings.Join(parts, "")))
		if joined.Delta() != whole.Delta() || joined.SotW() != whole.SotW() || joined.Size() != len(whole.Delta()) ||
			(joined.Parts() != nil) != (size == leastInParts) {
			t.Errorf("with a part of %d bytes, it has %d parts and the size %d", size, len(joined.Parts()),
				joined.Size())
		}
		if !joined.Equal(Join("a", RouteType, parts)) || joined.Equal(Join("a", RouteType, append(parts, "more"))) {
			t.Errorf("with a part of %d bytes, Equal is wrong", size)
		}
	}
}
