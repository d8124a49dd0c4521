// Package logging sets up log/slog from Istio's logging flags.
package logging

import (
	"fmt"
	"io"
	"log/slog"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/klog/v2"

	"github.com/mizzen-mesh/mizzen/internal/printable"
)

var levels = map[string]slog.Level{
	"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError,
	"fatal": slog.LevelError + 4, "none": slog.LevelError + 8,
}

// Options are the values of the logging flags.
type Options struct {
	// Level is a comma-separated list of LEVEL or SCOPE:LEVEL.
	Level string
	JSON  bool
}

// AddFlags registers --log_output_level and --log_as_json.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.Level, "log_output_level", "default:info",
		"the lowest level to log: debug, info, warn, error or none")
	flags.BoolVar(&o.JSON, "log_as_json", false, "write each log line as a JSON object")
}

// Install makes a logger that writes to out the default, for client-go too.
func (o *Options) Install(out io.Writer) error {
	// The text handler escapes what is not printable, and the JSON handler only some of it.
	options := slog.HandlerOptions{ReplaceAttr: replaceText(printable.Short)}
	if o.JSON {
		options.ReplaceAttr = replaceText(printable.Line)
	}
	var ignored []string
	for item := range strings.SplitSeq(o.Level, ",") {
		scope, name, scoped := strings.Cut(strings.TrimSpace(item), ":")
		if !scoped {
			scope, name = "default", scope
		}
		level, known := levels[strings.ToLower(name)]
		switch {
		case name == "":
		case !known:
			return fmt.Errorf("--log_output_level: %q is not debug, info, warn, error or none", name)
		case scope == "default" || scope == "all":
			options.Level = level
		default:
			ignored = append(ignored, scope)
		}
	}
	var handler slog.Handler = slog.NewTextHandler(out, &options)
	if o.JSON {
		handler = slog.NewJSONHandler(out, &options)
	}
	slog.SetDefault(slog.New(handler))
	klog.SetSlogLogger(slog.Default())
	if len(ignored) > 0 {
		slog.Warn(
			"--log_output_level: Mizzen has no logging scopes, so only the default level is used", "scopes", ignored)
	}
	return nil
}

// replaceText passes the text of a line's message, and of each of its values, through escape.
func replaceText(escape func(string) string) func([]string, slog.Attr) slog.Attr {
	return func(_ []string, attr slog.Attr) slog.Attr {
		if kind := attr.Value.Kind(); kind == slog.KindString || kind == slog.KindAny {
			if text := attr.Value.String(); escape(text) != text {
				attr.Value = slog.StringValue(escape(text))
			}
		}
		return attr
	}
}
