package bugreport

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestSpecsMatchContainers(t *testing.T) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: "shop", Name: "edge-5d8-x2k", OwnerReferences: []metav1.OwnerReference{{Name: "edge-5d8"}},
		Labels: map[string]string{"pod-template-hash": "5d8", "istio.io/rev": "canary"},
	}}
	for text, want := range map[string]bool{
		"": true, "a,shop": true, "s*/edge": true, "//edge-*": true, "///rev=can*": true, "/////istio-proxy": true,
		"other": false, "shop/edge-5d8": false, "///rev=default": false, "////a=b": false, "shop/////app": false,
	} {
		spec, err := ParseSpec(text)
		if got := spec.matches(pod, "istio-proxy"); err != nil || got != want {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	some, _ := ParseSpec("shop/edge")
	whole, _ := ParseSpec("bank")
	if s := (Selection{Exclude: []Spec{some, whole, {}}}); !s.TakesNamespace("shop") || s.TakesNamespace("bank") {
		t.Error("only a whole namespace should exclude its objects")
	}
}

func TestALogKeepsItsLastWholeLines(t *testing.T) {
	const first, second, third = "2026-01-01T00:00:01Z a\n", "2026-01-01T00:00:02Z b\n", "2026-01-01T00:00:03Z c\n"
	atSecond := time.Date(2026, 1, 1, 0, 0, 2, 0, time.UTC)
	broken := iotest.ErrReader(errors.New("the node has gone"))
	for name, c := range map[string]struct {
		log    io.Reader
		end    time.Time
		limit  int
		want   string
		failed bool
	}{
		"too long":  {strings.NewReader(first + second + third), time.Time{}, 60, second + third, true},
		"too late":  {strings.NewReader(first + second + third), atSecond, 60, first + second, false},
		"cut short": {io.MultiReader(strings.NewReader(first+"half"), broken), time.Time{}, 60, first, true},
	} {
		if got, err := lastLines(c.log, c.end, c.limit); string(got) != c.want || (err != nil) != c.failed {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestPartsThatFailAreListedAndHoldUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gives := func(text string, err error) func(context.Context) ([]byte, error) {
			return func(context.Context) ([]byte, error) { return []byte(text), err }
		}
		hangs := func(ctx context.Context) ([]byte, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		}
		ctx, cancel := context.WithTimeoutCause(t.Context(), 3*time.Minute, errors.New("out of time"))
		defer cancel()
		missing, err := Write(ctx, io.Discard, []Part{
			{"1.log", hangs}, {"2.json", gives(`{"token": "hush`, nil)}, {"3.log", gives("fine", nil)},
			{"4.log", gives("", errors.New("GET /?key=hush failed"))},
			{"5.log", gives(strings.Repeat("x", maxPart+1), nil)}, {"6.log", hangs}, {"7.log", gives("late", nil)},
		}, 1)
		if want := []string{
			"1.log: there was no answer within 2m0s", "2.json: the text is not valid JSON",
			"4.log: GET /?key=[redacted] failed", "5.log: it is larger than the limit of 64 MiB",
			"6.log: out of time", "7.log: out of time",
		}; err != nil || !slices.Equal(missing, want) {
			t.Errorf("got %q, %v", missing, err)
		}
	})
}

func TestMessagesAtTheLevelTraceAreLeftOut(t *testing.T) {
	const stamp = "2026-08-20T09:14:07Z "
	kept := stamp + "2026-08-20T09:14:07Z\tdebug\tenvoy http\theaders:\n" + stamp + "':path', '/trace'\n"
	traces := stamp + "2026-08-20T09:14:07Z\ttrace\tenvoy filter\tcheck: http {\n" + stamp + "  value: hush\n" +
		stamp + `{"time":"","level":"trace","message":"hush"}` + "\n"
	rest, access := stamp+"  value: hush\n", stamp+`{"path":"/"}`+"\n"
	if got := string(withoutTraces([]byte(rest + kept + traces + access + rest + kept))); got != kept+access+kept {
		t.Error(got)
	}
}
