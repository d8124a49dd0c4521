// Package validation checks Istio's Gateway and VirtualService. It refuses what Istio's webhook refuses, so an object
// that one control plane accepts can be handed to the other. It refuses more only past a limit on size.
//
// The derivation does not rely on these checks, since a cluster can hold objects that no webhook has seen.
package validation

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/mizzen-mesh/mizzen/internal/model"
)

// maxFaults is how many of an object's faults an error lists.
const maxFaults = 16

// checker gathers what is wrong with one object, each fault under the path of its field.
type checker struct {
	faults      []string
	unlisted    int
	expressions model.RegexChecker
}

func (c *checker) refuse(path, format string, args ...any) {
	if len(c.faults) == maxFaults {
		c.unlisted++
		return
	}
	c.faults = append(c.faults, path+": "+fmt.Sprintf(format, args...))
}

// text checks one value. An error from check reads as the rest of a sentence that starts with the value.
func (c *checker) text(path, value string, check func(string) error) {
	if err := check(value); err != nil {
		c.refuse(path, "%q %v", value, err)
	}
}

func (c *checker) texts(path string, values []string, check func(string) error) {
	for path, value := range items(path, values) {
		c.text(path, value, check)
	}
}

func (c *checker) port(path string, number uint32) {
	if number < 1 || number > 65535 {
		c.refuse(path, "%d is not a port from 1 to 65535", number)
	}
}

// duration checks one that may be absent.
func (c *checker) duration(path string, d *durationpb.Duration) {
	if length := d.AsDuration(); d != nil && (length < time.Millisecond || length%time.Millisecond != 0) {
		c.refuse(path, "%v is not a whole number of milliseconds above 0", length)
	}
}

// field is an optional field, and whether it is set.
type field struct {
	name string
	set  bool
}

func namesOfSet(fields ...field) (names []string) {
	for _, f := range fields {
		if f.set {
			names = append(names, f.name)
		}
	}
	return names
}

// atMostOne refuses fields that exclude each other.
func (c *checker) atMostOne(path string, fields ...field) {
	if names := namesOfSet(fields...); len(names) > 1 {
		c.refuse(path, "has %s, and can have only one of them", strings.Join(names, " and "))
	}
}

// none refuses each field that is set.
func (c *checker) none(path, reason string, fields ...field) {
	for _, name := range namesOfSet(fields...) {
		c.refuse(path+"."+name, "cannot be set %s", reason)
	}
}

func (c *checker) annotations(meta model.Meta) {
	const istiods = "is for istiod's own use"
	for key, cause := range entries(map[string]string{
		"istio.io/dry-run": "is only for an AuthorizationPolicy, " +
			"and this object would take effect",
		"internal.istio.io/parents":               istiods,
		"internal.istio.io/parent-namespace":      istiods,
		"internal.istio.io/webhook-always-reject": "asks for the object to be refused",
	}) {
		if _, has := meta.Annotations.Lookup(key); has {
			c.refuse("metadata.annotations", "%s %s", key, cause)
		}
	}
}

func (c *checker) err() error {
	text := strings.Join(c.faults, "; ")
	switch {
	case text == "":
		return nil
	case c.unlisted > 0:
		return fmt.Errorf("%s; and %d more", text, c.unlisted)
	}
	return errors.New(text)
}

// items yields each item of a list with its path.
func items[T any](path string, list []T) iter.Seq2[string, T] {
	return func(yield func(string, T) bool) {
		for i, item := range list {
			if !yield(fmt.Sprintf("%s[%d]", path, i), item) {
				return
			}
		}
	}
}

// entries yields a map in the order of its keys.
func entries[T any](m map[string]T) iter.Seq2[string, T] {
	return func(yield func(string, T) bool) {
		for _, key := range slices.Sorted(maps.Keys(m)) {
			if !yield(key, m[key]) {
				return
			}
		}
	}
}
