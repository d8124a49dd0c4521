package cel

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

type tokenKind uint8

const (
	symbol tokenKind = iota
	word
	number
	quoted
)

// token has, for a string literal, the text that the literal stands for.
type token struct {
	kind tokenKind
	text string
}

var (
	blank       = regexp.MustCompile(`^(?:[ \t\r\n\f]|//.*)*`)
	unsupported = regexp.MustCompile("^(?:[rR]?(?:'''|\"\"\")|(?:[bB][rR]?|[rR][bB])['\"]|[{}`]|\\.\\?|\\[\\?)")
	rawString   = regexp.MustCompile(`^[rR](?:'[^'\r\n]*'|"[^"\r\n]*")`)
	plainString = regexp.MustCompile(`^(?:'(?:[^'\\\r\n]|\\.)*'|"(?:[^"\\\r\n]|\\.)*")`)
	numeral     = regexp.MustCompile(`^(?:0x[0-9a-fA-F]+[uU]?|\d*\.\d+(?:[eE][+-]?\d+)?|\d+[eE][+-]?\d+|\d+[uU]?)`)
	identifier  = regexp.MustCompile(`^[a-zA-Z_]\w*`)
	operator    = regexp.MustCompile(`^(?:&&|\|\||[<>=!]=|[-+*/%<>!?:.,()\[\]])`)
)

func scan(text string) (tokens []token, err error) {
	if !utf8.ValidString(text) {
		return nil, fmt.Errorf("%w: it is not UTF-8", ErrSyntax)
	}
	var found string
	takes := func(pattern *regexp.Regexp) bool {
		found = pattern.FindString(text)
		text = text[len(found):]
		return found != ""
	}
	for takes(blank); text != "" && err == nil; takes(blank) {
		var next token
		switch {
		case takes(unsupported):
			err = fmt.Errorf("the syntax %s is not supported", found)
		case takes(rawString):
			next = token{quoted, found[2 : len(found)-1]}
		case takes(plainString):
			next.kind = quoted
			next.text, err = unescape(found[1 : len(found)-1])
		case takes(numeral):
			next, err = token{number, found}, checkNumber(found)
		case takes(identifier):
			next = token{word, found}
		case takes(operator):
			next = token{symbol, found}
		default:
			err = fmt.Errorf("%w: unexpected %.1q", ErrSyntax, text)
		}
		tokens = append(tokens, next)
	}
	return tokens, err
}

func unescape(text string) (string, error) {
	var out strings.Builder
	for text != "" {
		if len(text) > 1 && text[0] == '\\' && strings.IndexByte("'\"`?", text[1]) >= 0 {
			out.WriteByte(text[1])
			text = text[2:]
			continue
		}
		if strings.HasPrefix(text, `\X`) {
			text = `\x` + text[2:]
		}
		r, _, rest, err := strconv.UnquoteChar(text, 0)
		if err != nil {
			return "", fmt.Errorf("%w: a string has the invalid escape %.2s", ErrSyntax, text)
		}
		out.WriteRune(r)
		text = rest
	}
	return out.String(), nil
}

func checkNumber(text string) (err error) {
	switch digits := strings.TrimRight(text, "uU"); {
	case strings.HasPrefix(digits, "0x"):
		_, err = strconv.ParseInt(digits[2:], 16, 64)
	case strings.ContainsAny(digits, ".eE"):
		_, err = strconv.ParseFloat(digits, 64)
	default:
		_, err = strconv.ParseInt(digits, 10, 64)
	}
	if err != nil {
		return errors.New("the number " + text + " is too large")
	}
	return nil
}
