// Command gen copies the page's layout library, and its licence, out of the library's npm package. It needs npm.
package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
)

const (
	release = "@dagrejs/dagre@3.1.5"
	// integrity is the package's SHA-512, as "npm view" gives it.
	integrity = "KPbJ8C3/hnevW2itK2B9+xXd8lL6Z6zYqQiMWQ1syhSPSpjP//JOAGPz+jK2aJpfdc6JFAF8gAXIZEohacVJrw=="
)

func main() {
	if err := run(); err != nil {
		log.Fatalf("%s: %v", release, err)
	}
}

func run() error {
	dir, err := os.MkdirTemp("", "dagre")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	pack := exec.Command("npm", "pack", "--silent", release)
	pack.Dir, pack.Stderr = dir, os.Stderr
	name, err := pack.Output()
	if err != nil {
		return fmt.Errorf("npm pack: %w", err)
	}
	packed, err := os.ReadFile(filepath.Join(dir, strings.TrimSpace(string(name))))
	if err != nil {
		return err
	}
	if sum := sha512.Sum512(packed); base64.StdEncoding.EncodeToString(sum[:]) != integrity {
		return errors.New("the package is not the one that was reviewed")
	}
	unpacked, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return err
	}
	for files := tar.NewReader(unpacked); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if header.Name != "package/LICENSE" && header.Name != "package/dist/dagre.min.js" {
			continue
		}
		text, err := io.ReadAll(files)
		if err != nil {
			return err
		}
		text, _, _ = bytes.Cut(text, []byte("//# sourceMappingURL")) // The page has no other files.
		if err := os.WriteFile(filepath.Join("page", "dagre", path.Base(header.Name)), text, 0o644); err != nil {
			return err
		}
	}
}
