package manifest

import "fmt"

// maxDepth is far above any real object's. The libraries allow 10,000, but Lists within Lists are read once for each
// level.
const maxDepth = 100

var errTooDeep = fmt.Errorf("nested deeper than the limit of %d levels", maxDepth)

// checkDepth takes valid JSON.
func checkDepth(document []byte) error {
	depth, quoted := 0, false
	for i := 0; i < len(document); i++ {
		switch c := document[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '}' || c == ']':
			depth--
		case c == '{' || c == '[':
			if depth++; depth > maxDepth {
				return errTooDeep
			}
		}
	}
	return nil
}
