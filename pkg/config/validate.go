package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	typeapi "istio.io/api/type/v1beta1"

	"github.com/mizzen-mesh/mizzen/internal/literal"
)

// faults gathers what is wrong with one object, each under the path of its field.
type faults []string

func (f *faults) add(path, format string, args ...any) {
	*f = append(*f, path+": "+fmt.Sprintf(format, args...))
}

// each checks every value of a list.
func (f *faults) each(path string, values []string, check func(string) error) {
	for i, value := range values {
		if err := check(value); err != nil {
			f.add(fmt.Sprintf("%s[%d]", path, i), "%q %v", value, err)
		}
	}
}

// both checks a list and its negated twin, such as ports and notPorts.
func (f *faults) both(path, field string, values, notValues []string, check func(string) error) {
	f.each(path+"."+field, values, check)
	f.each(path+".not"+strings.ToUpper(field[:1])+field[1:], notValues, check)
}

func (f *faults) selector(path string, selector *typeapi.WorkloadSelector) {
	labels := selector.GetMatchLabels()
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if key == "" || strings.Contains(key+labels[key], "*") {
			f.add(path+".matchLabels", "%q: %q needs a key, and takes no wildcard", key, labels[key])
		}
	}
}

func (f faults) err() error {
	if len(f) == 0 {
		return nil
	}
	return errors.New(strings.Join(f, "; "))
}

func checkBlock(text string) error {
	_, err := literal.ParseBlock(text)
	return err
}

func checkPort(text string) error {
	_, err := literal.ParsePort(text)
	return err
}

func checkServiceAccount(text string) error {
	_, _, err := literal.ParseServiceAccount(text)
	return err
}
