package filewatch

import (
	"fmt"
	"io"
	"os"
)

const maxSmall = 4 << 20

// ReadSmall reads a file of settings or tokens. It refuses one that is far too large to be that.
func ReadSmall(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxSmall+1))
	if len(text) > maxSmall {
		return nil, fmt.Errorf("larger than the limit of %d MiB", maxSmall>>20)
	}
	return text, err
}
