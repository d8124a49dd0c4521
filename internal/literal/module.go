package literal

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
)

// ParseModuleURL reads the address of a Wasm module. One with no scheme is that of an OCI image. An error does not
// quote the text, which may have a password.
func ParseModuleURL(text string) (*url.URL, error) {
	if strings.HasPrefix(text, "/") {
		return nil, errors.New("is a path, so write file:// in front of it")
	}
	if !strings.Contains(text, "://") {
		text = "oci://" + text
	}
	u, err := url.Parse(text)
	switch {
	case err != nil:
		return nil, errors.New("is not a valid URL")
	case u.Scheme == "file" && u.Host+u.Path != "":
		return u, nil
	case u.Scheme != "file" && u.Scheme != "oci" && u.Scheme != "http" && u.Scheme != "https":
		return nil, fmt.Errorf("has the scheme %.20q, and needs oci, https, http or file", u.Scheme)
	case u.Host == "":
		return nil, errors.New("names no module")
	}
	return u, nil
}
