package envoy

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// LogLevels are Envoy's, from the most to the least detailed.
var LogLevels = []string{"trace", "debug", "info", "warning", "error", "critical", "off"}

var levelAliases = map[string]string{"warn": "warning", "none": "off"}

// Levels is a change of log levels. The zero value changes nothing.
type Levels struct {
	// all is for every logger, and comes first. Each of own is LOGGER:LEVEL.
	all string
	own []string
}

// ParseLevels reads a list of [LOGGER:]LEVEL.
func ParseLevels(text string) (levels Levels, err error) {
	for item := range strings.SplitSeq(text, ",") {
		item = strings.TrimSpace(item)
		logger, level, named := strings.Cut(strings.ReplaceAll(item, "=", ":"), ":")
		if !named {
			logger, level = "", item
		}
		level = strings.ToLower(level)
		switch level = cmp.Or(levelAliases[level], level); {
		case item == "":
		case !slices.Contains(LogLevels, level):
			return levels, fmt.Errorf("%q is not a level: use one of %s", level, strings.Join(LogLevels, ", "))
		case logger == "" || logger == "level":
			levels.all = level
		default:
			levels.own = append(levels.own, logger+":"+level)
		}
	}
	return levels, nil
}

// Admin makes a request to one Envoy's admin port.
type Admin func(method, path string) ([]byte, error)

// StartingLevels returns those that an Envoy was started with.
func StartingLevels(admin Admin) (Levels, error) {
	var info struct {
		Options struct {
			All string `json:"log_level"`
			Own string `json:"component_log_level"`
		} `json:"command_line_options"`
	}
	text, err := admin("GET", "/server_info")
	if err != nil {
		return Levels{}, err
	}
	if err := json.Unmarshal(text, &info); err != nil {
		return Levels{}, fmt.Errorf("/server_info: %w", err)
	}
	return ParseLevels(cmp.Or(info.Options.All, "warning") + "," + info.Options.Own)
}

// Apply returns Envoy's list of its loggers and their levels. It changes nothing if some logger does not exist.
func (l Levels) Apply(admin Admin) (listing []byte, err error) {
	if listing, err = admin("POST", "/logging"); err != nil {
		return nil, err
	}
	for _, own := range l.own {
		logger, _, _ := strings.Cut(own, ":")
		if !regexp.MustCompile(`(?m)^\s*` + regexp.QuoteMeta(logger) + `:`).Match(listing) {
			return nil, fmt.Errorf("the proxy has no logger %q. Leave out --level to list its loggers", logger)
		}
	}
	if l.all != "" {
		listing, err = admin("POST", "/logging?level="+l.all)
	}
	if err == nil && l.own != nil {
		listing, err = admin("POST", "/logging?paths="+url.QueryEscape(strings.Join(l.own, ",")))
	}
	return listing, err
}
