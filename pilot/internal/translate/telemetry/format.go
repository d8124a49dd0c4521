package telemetry

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/mizzen-mesh/mizzen/internal/cel"
)

// redacted is shown in place of a token, and absent in place of an operator that cannot be used.
const redacted, absent = "redacted", "-"

// formatter rewrites users' formats, so that Envoy takes them and they show no token.
type formatter struct {
	tokens Tokens
	// guest means that the format's author does not own the proxy.
	guest bool
	// notes has a clause for each part that does not do what it says.
	notes []string
}

func (f *formatter) note(format string, args ...any) {
	if clause := fmt.Sprintf(format, args...); !slices.Contains(f.notes, clause) {
		f.notes = append(f.notes, clause)
	}
}

// percentSign matches what a percent sign starts, as Envoy reads it. The groups are an operator's name, its argument
// and its length.
var percentSign = regexp.MustCompile(`%%|%([A-Z0-9_]+)(?:\((.*?)\))?(:[0-9]+)?%|%`)

func (f *formatter) text(format string) string {
	return percentSign.ReplaceAllStringFunc(format, func(found string) string {
		if found == "%" {
			f.note("a percent sign starts no operator, and is shown as it is")
		}
		parts := percentSign.FindStringSubmatch(found)
		if parts[1] == "" {
			return "%%"
		}
		return f.operator(operator{found, parts[1], parts[2], parts[3]})
	})
}

// json takes an object whose strings, at any depth, are formats.
func (f *formatter) json(object *structpb.Struct) string {
	var rewrite func(*structpb.Value)
	rewrite = func(value *structpb.Value) {
		if text, is := value.GetKind().(*structpb.Value_StringValue); is {
			text.StringValue = f.text(text.StringValue)
		}
		for _, field := range value.GetStructValue().GetFields() {
			rewrite(field)
		}
		for _, item := range value.GetListValue().GetValues() {
			rewrite(item)
		}
	}
	object = proto.CloneOf(object)
	rewrite(structpb.NewStructValue(object))
	text, _ := json.Marshal(object.AsMap()) // It came from JSON. Unlike protojson, this always gives the same bytes.
	return string(text)
}

// operator has the colon before its length.
type operator struct{ whole, name, argument, length string }

func (f *formatter) operator(o operator) string {
	rest, pattern := o.whole[1+len(o.name):len(o.whole)-1], arguments()[o.name]
	if rest == "" && slices.Contains(bareOperators, o.name) {
		return o.whole
	}
	if pattern == nil || !pattern.MatchString(rest) {
		f.note("%.80s is not supported, and is shown as %q", o.whole, absent)
		return absent
	}
	switch o.name {
	case "REQ", "REQUEST_HEADER", "REQ_WITHOUT_QUERY":
		return f.header(o, requestHeaders, strings.Split(strings.ToLower(o.argument), "?"))
	case "PATH":
		if query, source, _ := strings.Cut(o.argument, ":"); query != "NQ" {
			return f.header(o, requestHeaders, pathSources[source])
		}
	case "RESP", "RESPONSE_HEADER":
		return f.header(o, responseHeaders, strings.Split(strings.ToLower(o.argument), "?"))
	case "TRAILER", "RESPONSE_TRAILER":
		return f.header(o, "response.trailers", strings.Split(strings.ToLower(o.argument), "?"))
	case "QUERY_PARAM":
		if f.tokens.inParam(o.argument) {
			return f.redact(o.whole)
		}
	case "ENVIRONMENT":
		if f.guest {
			f.note("%.80s would read the environment of another namespace's proxy, and is shown as %q", o.whole, absent)
			return absent
		}
	case "CEL", "TYPED_CEL":
		return f.expression(o)
	}
	return o.whole
}

func (f *formatter) redact(what string) string {
	f.note("%.80s could show a token, and is shown as %q", what, redacted)
	return redacted
}

// pathSources has the headers that the operator PATH reads, by its second argument.
var pathSources = map[string][]string{
	"PATH": {headerPath}, "ORIG": {headerOriginalPath},
	"ORIG_OR_PATH": {headerOriginalPath, headerPath}, "": {headerOriginalPath, headerPath},
}

// The attributes of CEL that have headers.
const requestHeaders, responseHeaders = "request.headers", "response.headers"

// header takes one name, or two of which the first that is present counts.
func (f *formatter) header(o operator, headers string, names []string) string {
	if slices.ContainsFunc(names, f.tokens.inHeader) {
		return f.redact(o.whole)
	}
	value, withQuery := index(headers, names[len(names)-1]), o.name != "REQ_WITHOUT_QUERY"
	if len(names) > 1 {
		value = "(" + cel.Quote(names[0]) + " in " + headers + " ? " + index(headers, names[0]) + " : " + value + ")"
	}
	stripped := "re.extract(" + value + `, '^[^?#]*', '\\0')`
	switch {
	case withQuery && slices.ContainsFunc(names, isURLHeader):
		return "%CEL(" + f.tokens.inURL(value) + " ? " + stripped + " : " + value + ")" + o.length + "%"
	case withQuery:
		return o.whole
	}
	for source, read := range pathSources {
		if source != "" && slices.Equal(read, names) {
			return "%PATH(NQ:" + source + ")" + o.length + "%"
		}
	}
	return "%CEL(" + stripped + ")" + o.length + "%"
}

func index(headers, name string) string { return headers + "[" + cel.Quote(name) + "]" }

func (f *formatter) expression(o operator) string {
	e, err := cel.ParseForEnvoy(o.argument)
	if err != nil {
		f.note("%.80s is shown as %q, because %s", o.whole, absent, because(err))
		return absent
	}
	if e.Doubt != "" {
		f.note("%.80s may not show what you mean, because %s", o.whole, e.Doubt)
	}
	var guards []string
	for _, path := range e.Reads {
		switch header := headerAt(path); {
		case f.tokens.inHeader(header):
			return f.redact(o.whole)
		case isURLHeader(header):
			headers := requestHeaders
			if isResponseURL(header) {
				headers = responseHeaders
			}
			guards = append(guards, cel.Quote(header)+" in "+headers+" && ("+f.tokens.inURL(index(headers, header))+")")
		}
	}
	if slices.Sort(guards); guards != nil {
		e.Text = strings.Join(slices.Compact(guards), " || ") + " ? '" + redacted + "' : (" + e.Text + ")"
	}
	return "%" + o.name + "(" + e.Text + ")" + o.length + "%"
}

// because words the error of an expression as a clause.
func because(err error) string {
	if errors.Is(err, cel.ErrSyntax) {
		return "it is " + err.Error()
	}
	return err.Error()
}
