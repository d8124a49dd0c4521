package validation

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	networkingapi "istio.io/api/networking/v1alpha3"
)

// A header's value is text in which %% is a percent sign, and %NAME% or %NAME(ARGUMENTS)% is one of Envoy's variables.
// The arguments are a word, or a list such as ["a", "b"].
const (
	argumentText = `(?:[^\\)"]|\\.)*`
	// moreArguments follows the quote that ends one.
	moreArguments = `(?: *, *"` + argumentText + `")*(?: *\] *\)| *, *"` + argumentText + `\))`
	arguments     = `\( *(?:\[ *"|[^\[ ])` + argumentText + `(?:\)|"` + moreArguments + `)`
	variable      = `%(?:[^%(]+|[^%(]*` + arguments + ` *)%`
)

var (
	headerFormat = regexp.MustCompile(`^(?:[^%]|%%|` + variable + `)*$`)
	// A comma is not in HTTP's grammar for a name, but Istio takes it.
	headerName = regexp.MustCompile("^[-!#$%&'*+,.^_`|~[:alnum:]]+$")
	claimName  = regexp.MustCompile(`(?is)^@request\.auth\.claims(\..+|\[.+\])$`)

	pseudoHeaders = []string{":authority", ":method", ":path", ":scheme", ":status"}
)

func checkHeaderName(name string) error {
	if !headerName.MatchString(name) {
		return errors.New("is not the name of a header")
	}
	return nil
}

func (c *checker) matchedHeader(path, name string, atGateways bool) {
	switch isClaim := claimName.MatchString(name); {
	case isClaim && !atGateways:
		c.refuse(path, "%q tests a token's claim, which needs spec.gateways to name only gateways, and not mesh", name)
	case !isClaim && !slices.Contains(pseudoHeaders, name):
		c.text(path, name, checkHeaderName)
	}
}

func isAuthority(name string) bool {
	return strings.EqualFold(name, "host") || strings.EqualFold(name, ":authority")
}

func checkEditable(name string) error {
	switch {
	case name == "":
		return errors.New("is not the name of a header")
	case isAuthority(name):
		return errors.New("can only be set on a request")
	case name[0] == ':':
		return errors.New("is a pseudo-header, which cannot be changed")
	}
	return nil
}

func (c *checker) headerEdits(path string, edits *networkingapi.Headers) {
	c.headerOperations(path+".request", edits.GetRequest(), true)
	c.headerOperations(path+".response", edits.GetResponse(), false)
}

// headerOperations never quotes a value, which may be a token.
func (c *checker) headerOperations(path string, edits *networkingapi.Headers_HeaderOperations, ofRequest bool) {
	c.texts(path+".remove", edits.GetRemove(), checkEditable)
	for path, headers := range entries(map[string]map[string]string{
		path + ".add": edits.GetAdd(), path + ".set": edits.GetSet(),
	}) {
		for name, value := range entries(headers) {
			if !ofRequest || !isAuthority(name) {
				c.text(path, name, checkEditable)
			}
			if strings.ContainsFunc(value, func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }) {
				c.refuse(path+"."+name, "has a control character")
			} else if strings.Contains(value, "%") && !headerFormat.MatchString(value) {
				c.refuse(path+"."+name,
					"has a %% that starts no variable such as %%HOSTNAME%%; write %%%% for the sign")
			}
		}
	}
}

// oneAuthority refuses a route that changes the request's host in two places.
func (c *checker) oneAuthority(path string, route *networkingapi.HTTPRoute) {
	places := []field{{"rewrite.authority", route.GetRewrite().GetAuthority() != ""}}
	request := route.GetHeaders().GetRequest()
	for verb, headers := range entries(map[string]map[string]string{"add": request.GetAdd(), "set": request.GetSet()}) {
		for name, value := range entries(headers) {
			places = append(places, field{"headers.request." + verb + "." + name, isAuthority(name) && value != ""})
		}
	}
	c.atMostOne(path, places...)
}
