package document

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// booleans are YAML 1.1's further spellings, which Kubernetes' tools accept.
var booleans = map[string]bool{
	"y": true, "Y": true, "yes": true, "Yes": true, "YES": true, "on": true, "On": true, "ON": true,
	"n": false, "N": false, "no": false, "No": false, "NO": false, "off": false, "Off": false, "OFF": false,
}

// Boolean reads the words that are true or false only in YAML 1.1.
func Boolean(word string) (value, ok bool) {
	value, ok = booleans[word]
	return value, ok
}

// asKubectlReads gives unquoted scalars the types that kubectl's older parser does: no is false, and a date is text.
func asKubectlReads(node *yaml.Node) {
	if value, isBoolean := booleans[node.Value]; isBoolean && node.Kind == yaml.ScalarNode && node.Style == 0 {
		node.Tag, node.Value = "!!bool", strconv.FormatBool(value)
	} else if node.Tag == "!!timestamp" {
		node.Tag = "!!str"
	}
	for _, child := range node.Content {
		asKubectlReads(child)
	}
}

// checkMerges refuses a key that a later merge key also brings. YAML keeps the first, and kubectl the merged one.
func checkMerges(node *yaml.Node) error {
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i > 0 && i%2 == 0 && child.Tag == "!!merge" {
			var merged map[string]yaml.Node
			if err := (&yaml.Node{Kind: yaml.MappingNode, Content: node.Content[i : i+2]}).Decode(&merged); err != nil {
				return explain(err)
			}
			for j := 0; j < i; j += 2 {
				key := node.Content[j]
				if _, both := merged[key.Value]; both {
					return fmt.Errorf("line %d: key %q also comes from the << below it, and tools disagree on which wins; put the << first", key.Line, key.Value)
				}
			}
		}
		if err := checkMerges(child); err != nil {
			return err
		}
	}
	return nil
}

// withTextKeys makes decoded YAML fit for JSON, whose keys cannot be numbers as those of portLevelMtls are.
func withTextKeys(value any) any {
	switch value := value.(type) {
	case map[any]any:
		object := make(map[string]any, len(value))
		for key, entry := range value {
			object[fmt.Sprint(key)] = withTextKeys(entry)
		}
		return object
	case map[string]any:
		for key, entry := range value {
			value[key] = withTextKeys(entry)
		}
	case []any:
		for i, item := range value {
			value[i] = withTextKeys(item)
		}
	}
	return value
}

// usualCauses say what people have most often done to get one of the parser's errors.
var usualCauses = [][2]string{
	{"cannot start any token", "indent with spaces and not tabs, and quote a value that starts with @, % or a backquote"},
	{"expected alphabetic or numeric character", "quote a value that starts with * or &"},
	{"mapping values are not allowed", "look for wrong indentation, a no-break space, or a value with a colon and no quotes"},
	{"expected <document start>", "put --- between documents"},
	{`"apiVersion" already defined`, "put --- between documents"},
	{"invalid map key", "if this is a template, render it first"},
}

// explain puts a parser's error on one line, with its usual cause.
func explain(err error) error {
	if err == nil || errors.Is(err, io.EOF) {
		return err
	}
	text := strings.Join(strings.Fields(err.Error()), " ")
	for _, usual := range usualCauses {
		if strings.Contains(text, usual[0]) {
			return errors.New(text + "; " + usual[1])
		}
	}
	return errors.New(text)
}
