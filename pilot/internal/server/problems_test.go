package server

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAFaultIsLoggedForAsLongAsItLasts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		during := func(from, to time.Duration, fault string) func() []string {
			return func() []string {
				if age := time.Since(began); from < age && age <= to {
					return []string{fault}
				}
				return nil
			}
		}
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Hour)
		defer cancel()
		var log strings.Builder
		remind(ctx, slog.New(slog.NewTextHandler(&log, nil)), during(0, time.Hour, "no CA"),
			during(0, 90*time.Minute, "no watch"))
		for text, want := range map[string]int{`not ready" because="no CA"`: 60, `fault="no watch"`: 30, "\n": 90} {
			if got := strings.Count(log.String(), text); got != want {
				t.Errorf("%q was logged %d times, want %d", text, got, want)
			}
		}
	})
}
