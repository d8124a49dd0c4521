package openid

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

func TestWhichAddressesAreRemote(t *testing.T) {
	for want, addresses := range map[bool]string{
		true: "192.0.2.1 10.0.0.1 2001:db8::1 fd00::1 64:ff9b::192.0.2.1",
		false: "127.0.0.1 127.9.9.9 ::1 ::ffff:127.0.0.1 0.0.0.0 0.1.2.3 :: 169.254.169.254 ::ffff:169.254.169.254 " +
			"64:ff9b::169.254.169.254 fe80::1 fe80::1%eth0 fd00:ec2::254 fd00:ec2::254%eth0 100.100.100.200 " +
			"168.63.129.16 224.0.0.1 255.255.255.255",
	} {
		for address := range strings.FieldsSeq(addresses) {
			if isRemote(netip.MustParseAddr(address)) != want {
				t.Errorf("%s is remote: %t", address, !want)
			}
		}
	}
}

func document(issuer, keys string) string {
	return fmt.Sprintf(`{"issuer": %q, "jwks_uri": %q}`, issuer, keys)
}

func TestOnlyTheIssuersOwnDocumentIsBelieved(t *testing.T) {
	const keys = "https://keys.example/jwks"
	other := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		t.Error("a redirect to another server was followed")
	}))
	defer other.Close()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		base := "https://" + r.Host
		switch path := strings.TrimSuffix(r.URL.Path, wellKnown); path {
		case "/good", "/slash":
			fmt.Fprint(w, document(base+path+map[string]string{"/slash": "/"}[path], keys))
		case "/moved":
			http.Redirect(w, r, "/new", http.StatusFound)
		case "/new":
			fmt.Fprint(w, document(base+"/moved", keys))
		case "/away":
			http.Redirect(w, r, other.URL, http.StatusFound)
		case "/downgrade":
			http.Redirect(w, r, "http://"+r.Host, http.StatusFound)
		case "/loop":
			http.Redirect(w, r, r.URL.Path, http.StatusFound)
		case "/plain":
			fmt.Fprint(w, document(base+path, "http://keys.example"))
		case "/large":
			fmt.Fprint(w, strings.Repeat(" ", maxDocument), document(base+path, keys))
		case "/page":
			fmt.Fprint(w, "<html>")
		default:
			http.NotFound(w, r)
		}
	}))
	defer server.Close()
	trust := server.Client().Transport.(*http.Transport).TLSClientConfig
	anywhere, nowhere := func(netip.Addr) bool { return true }, func(netip.Addr) bool { return false }
	check := func(client *http.Client, issuer, want string) {
		t.Helper()
		if url, err := fetch(t.Context(), client, issuer); !strings.Contains(cmp.Or(url, fmt.Sprint(err)), want) {
			t.Errorf("%s: got %q and %v, want %q", issuer, url, err, want)
		}
	}
	for path, want := range map[string]string{
		"/good": keys, "/slash/": keys, "/moved": keys, "/slash": "another issuer", "/new": "another issuer",
		"/away": "redirects", "/downgrade": "redirects", "/loop": "redirects", "/plain": "no jwks_uri",
		"/large": "larger than", "/page": "not an OpenID", "/absent": "status 404", "/good?a": "no query",
	} {
		check(newClient(anywhere, trust), server.URL+path, want)
	}
	check(newClient(anywhere, trust), strings.Replace(server.URL, "https", "http", 1), "not an https URL")
	check(newClient(anywhere, nil), server.URL+"/good", "does not trust")
	check(newClient(nowhere, trust), server.URL+"/good", errLocal.Error())
}

// issuers answers in memory. The host "silent" never answers, and the others name the keys that were last stored.
type issuers struct {
	keys     atomic.Value
	requests atomic.Int32
}

func (i *issuers) RoundTrip(r *http.Request) (*http.Response, error) {
	i.requests.Add(1)
	keys := i.keys.Load().(string)
	if r.URL.Host == "silent" {
		<-r.Context().Done()
		return nil, context.Cause(r.Context())
	} else if keys == "" {
		return nil, errors.New("connection refused")
	}
	answer := httptest.NewRecorder()
	fmt.Fprint(answer, document("https://"+r.URL.Host, keys))
	return answer.Result(), nil
}

func TestAnIssuerIsFollowedWhileItIsWanted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const good, silent = "https://good", "https://silent"
		const unanswered = "the control plane gets no answer from its server"
		graph, servers := krt.NewGraph(), &issuers{}
		inputs := &model.Inputs{Graph: graph, Issuers: krt.NewInput[string](graph, "issuers", krt.Same[model.Issuer])}
		wanted := krt.NewInput[string](graph, "wanted", krt.Same[struct{}])
		inputs.Issuers.Replace(nil)
		wanted.Replace(map[string]struct{}{good: {}, silent: {}})
		s := New(inputs, wanted.Collection)
		s.client = &http.Client{Transport: servers}
		servers.keys.Store("https://first")
		var running sync.WaitGroup
		running.Go(func() { _ = s.Run(t.Context()) })
		running.Go(func() { graph.Run(t.Context()) })
		t.Cleanup(running.Wait)
		expect := func(pause time.Duration, issuer string, want model.Issuer, wantSettled bool) {
			t.Helper()
			time.Sleep(pause)
			synctest.Wait()
			var got model.Issuer
			graph.Read(func(ctx *krt.Context) { got, _ = inputs.Issuers.Fetch(ctx, issuer) })
			settled := false
			select {
			case <-s.Settled():
				settled = true
			default:
			}
			if got != want || settled != wantSettled {
				t.Errorf("%s is %+v, want %+v; settled: %t", issuer, got, want, settled)
			}
		}

		expect(0, good, model.Issuer{KeysURL: "https://first"}, false)
		time.Sleep(time.Second)
		wanted.Set(silent+"/later", struct{}{}) // It is not waited for.
		expect(fetchTimeout-time.Second, silent, model.Issuer{Fault: unanswered}, true)
		servers.keys.Store("")
		expect(2*refreshInterval, good, model.Issuer{KeysURL: "https://first", Fault: unanswered}, true)
		servers.keys.Store("https://second")
		expect(2*maxRetry, good, model.Issuer{KeysURL: "https://second"}, true)
		wanted.Replace(nil)
		expect(0, good, model.Issuer{}, true)
		before := servers.requests.Load()
		if time.Sleep(time.Hour); servers.requests.Load() != before {
			t.Error("an issuer that is not wanted is still asked")
		}
	})
}
