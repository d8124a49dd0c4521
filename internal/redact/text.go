// Package redact takes keys, tokens and passwords out of what is shown or shared.
//
// It knows a credential by its form, such as a PEM block or a JWT, or by the name of its field, header or variable.
// A random word under an innocent name looks like any other, so [Strict] also drops the values in the places where
// users write what they like. It errs towards hiding too much.
package redact

import (
	"encoding/base64"
	"regexp"
	"slices"
	"strings"
)

// Mark stands in place of what was taken out. It is the word that Envoy uses.
const Mark = "[redacted]"

// pattern finds one form of credential within a line. What its groups match is kept, in front of the mark.
type pattern struct {
	// hints are in lower case. A line that has none of them is not searched, which is most of a log.
	hints []string
	*regexp.Regexp
}

const (
	secretWord = `(?:password|passwd|passphrase|secret|token|(?:api|access|private|secret)[-_]?key|authorization|` +
		`cookie|credentials?|signature|session[-_]?id)`
	// beforeQuoted opens a group, and ends where a value's quote is due. The name's own quote may be escaped, as it is
	// in JSON within JSON.
	beforeQuoted = `(?i)(` + secretWord + `(?:\\*["']\s*[:=,]|\s*[:=])\s*\[?`
)

var secretHints = []string{
	"pass", "secret", "token", "key", "authorization", "cookie", "credential", "signature", "session",
}

var patterns = []pattern{
	{[]string{"eyj"}, regexp.MustCompile(`eyJ[\w-]{6,}(?:\.[\w-]*){2,4}`)},
	{[]string{"bearer", "basic"}, regexp.MustCompile(`(?i)\b((?:bearer|basic)(?: +|%20))[\w.~+/=%-]{6,}`)},
	// The user and password in a URL, and the values in its query.
	{[]string{"@"}, regexp.MustCompile(`(://)[^/\s"'@]+(?P<after>@)`)},
	{[]string{"?", "&", `\u0026`}, regexp.MustCompile(`((?:[?&]|\\u0026)[\w.%\[\]-]+=)[^&\s"'\\]+`)},
	// At the level debug, Envoy logs every header as 'name', 'value', and each token that it tries to read.
	{[]string{"', '"}, regexp.MustCompile(`('[^':\s][^'\s]*', ').*(?P<after>')`)},
	{[]string{"parse jwt"}, regexp.MustCompile(`(Parse Jwt )[^\t\n]+`)},
	// An expression that does not compile may be one for a header's value.
	{[]string{"parsing regexp"}, regexp.MustCompile("(parsing regexp: [^`]*`).*(?P<after>`)")},
	// "token": "x" and token="x".
	{secretHints, regexp.MustCompile(beforeQuoted + `")(?:[^"\\]|\\.)+`)},
	{secretHints, regexp.MustCompile(beforeQuoted + `')[^']+`)},
	{secretHints, regexp.MustCompile(beforeQuoted + `\\+")[^"\\]+`)},
	// The value of these headers has spaces in it.
	{secretHints, regexp.MustCompile(`(?i)((?:authorization|cookie): +)[^\s"'\\{][^"'\\\r\n]*`)},
	{secretHints, regexp.MustCompile(`(?i)(` + secretWord + `(?:=|: +))[^\s"'\\&,;{\[]+`)},
	// Tokens whose issuers give them a prefix.
	{
		[]string{"ghp_", "gho_", "ghs_", "github_pat_", "glpat-", "xox", "akia", "asia", "sk-", "_live_", "ya29."},
		regexp.MustCompile(`\b(?:(?:gh[pos]_|github_pat_|glpat-|xox[abprs]-|sk-|[sr]k_live_|ya29\.)[\w-]{20,}|` +
			`A[KS]IA[A-Z0-9]{16})`),
	},
}

// Text hides the credentials in free text, such as a log.
func Text(text string) string {
	var out strings.Builder
	for line := range strings.Lines(hidePrivateKeys(text)) {
		lower := strings.ToLower(line)
		for _, p := range patterns {
			if slices.ContainsFunc(p.hints, func(hint string) bool { return strings.Contains(lower, hint) }) {
				line = p.ReplaceAllString(line, "${1}"+Mark+"${after}")
			}
		}
		if strings.Contains(line, "LS0tLS1CRUdJTi") {
			line = encodedPEM.ReplaceAllStringFunc(line, hideEncodedKey)
		}
		out.WriteString(line)
	}
	return out.String()
}

// encodedPEM matches PEM in base 64, as a Secret's data has it.
var encodedPEM = regexp.MustCompile(`LS0tLS1CRUdJTi[A-Za-z0-9+/]*=*`)

func hideEncodedKey(encoded string) string {
	// What was decoded before an error counts, since the text may have been cut short.
	if plain, _ := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "=")); strings.Contains(string(plain),
		"PRIVATE KEY") {
		return encodedMark
	}
	return encoded
}

var (
	encodedMark = base64.StdEncoding.EncodeToString([]byte(Mark))
	keyBoundary = regexp.MustCompile(`-----(BEGIN|END) [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----`)
)

// longestKey has room for an RSA key of 8192 bits, with a log's prefix on each of its lines.
const longestKey = 16 << 10

// hidePrivateKeys also hides half a key, which is what a log has if it starts or ends within one.
func hidePrivateKeys(text string) string {
	if !strings.Contains(text, "PRIVATE KEY") {
		return text
	}
	var out strings.Builder
	done := 0
	boundaries := keyBoundary.FindAllStringIndex(text, -1)
	begins := func(i int) bool { return strings.HasPrefix(text[boundaries[i][0]:], "-----BEGIN") }
	for i := 0; i < len(boundaries); i++ {
		start, end := boundaries[i][0], boundaries[i][1]
		switch {
		case !begins(i):
			start -= longestKey
		case i+1 < len(boundaries) && !begins(i+1):
			i++
			end = boundaries[i][1]
		default:
			end = min(end+longestKey, len(text))
		}
		out.WriteString(text[done:max(done, start)])
		out.WriteString(Mark)
		done = max(done, end)
	}
	return out.String() + text[done:]
}
