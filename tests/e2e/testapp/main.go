//go:build e2e

// Command testapp is the suite's server and client. It runs in pods, and on nodes.
//
//	testapp serve               answer HTTP on port 8080 with "HOSTNAME saw CLIENT-IP"
//	testapp get URL             print the answer, or fail
//	testapp first URL           get URL until it answers; the termination message is "STARTED ANSWERED FAILURES", in Unix ns
//	testapp load URL ANSWER     get URL on new connections until stdin ends; fail unless every answer has ANSWER in it
//	testapp reuse URL ANSWER    as load, but post, which is never sent twice, on a connection that is kept alive
//	testapp hold URL ANSWER     get URL/slow, whose answer takes 12 s to end; fail unless it has ANSWER in it
//	testapp resolve SERVER NAME print NAME's first IPv4 address
//	testapp certificate ADDRESS print the DNS names in a TLS server's certificate
//	testapp proxy ...           pass a waypoint's probes, and carry no traffic
//	testapp -conf FILE          stand in for a CoreDNS that nothing calls
//
// It trusts any server's certificate.
package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"time"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(args []string) error {
	switch {
	case len(args) == 1 && args[0] == "serve":
		return serve()
	case len(args) == 2 && args[0] == "get":
		body, err := get(args[1])
		fmt.Print(body)
		return err
	case len(args) == 2 && args[0] == "first":
		return first(args[1])
	case len(args) == 3 && args[0] == "load":
		return load(get, args[1], args[2])
	case len(args) == 3 && args[0] == "reuse":
		return load(post, args[1], args[2])
	case len(args) == 3 && args[0] == "hold":
		return hold(args[1], args[2])
	case len(args) == 3 && args[0] == "resolve":
		return resolve(args[1], args[2])
	case len(args) == 2 && args[0] == "certificate":
		return printCertificate(args[1])
	case len(args) > 0 && (args[0] == "proxy" || args[0] == "-conf"):
		return http.ListenAndServe(":15021", http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	}
	return errors.New("usage: testapp serve | get|first URL | load|reuse|hold URL ANSWER | resolve SERVER NAME")
}

func serve() error {
	name, err := os.Hostname()
	if err != nil {
		return err
	}
	return http.ListenAndServe(":8080", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			_ = http.NewResponseController(w).Flush() // A client that has gone reads nothing either way.
			time.Sleep(12 * time.Second)
		}
		client, _, _ := net.SplitHostPort(r.RemoteAddr)
		fmt.Fprintf(w, "%s saw %s", name, client)
	}))
}

// timeout is longer than ztunnel waits for a pod's Workload.
const timeout = 8 * time.Second

var (
	trustAny  = &tls.Config{InsecureSkipVerify: true}
	keptAlive = &http.Transport{TLSClientConfig: trustAny}
	client    = http.Client{
		Timeout: timeout, Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: trustAny},
	}
)

func get(url string) (string, error) { return read(client.Get(url)) }

func post(url string) (string, error) {
	return read((&http.Client{Timeout: timeout, Transport: keptAlive}).Post(url, "", nil))
}

func first(url string) error {
	for failures, started := 0, time.Now(); ; failures++ {
		if _, err := get(url); err == nil {
			return os.WriteFile("/dev/termination-log",
				fmt.Appendln(nil, started.UnixNano(), time.Now().UnixNano(), failures), 0o600)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func hold(url, answer string) error {
	response, err := (&http.Client{Transport: keptAlive}).Get(url + "/slow")
	fmt.Println("started")
	body, err := read(response, err)
	if err != nil || !strings.Contains(body, answer) {
		return fmt.Errorf("the slow request got %q, %w", body, err)
	}
	fmt.Println("the slow request was answered")
	return nil
}

func read(response *http.Response, err error) (string, error) {
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s", response.Status, body)
	}
	return string(body), err
}

func load(send func(url string) (string, error), url, answer string) error {
	done := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // However it ends.
		close(done)
	}()
	var failures []error
	for sent, tick := 1, time.Tick(20*time.Millisecond); ; sent++ {
		if body, err := send(url); err != nil || !strings.Contains(body, answer) {
			failures = append(failures, fmt.Errorf("%s: %q, %w", time.Now().Format(time.RFC3339Nano), body, err))
		}
		if sent == 1 {
			fmt.Println("started")
		}
		select {
		case <-tick:
		case <-done:
			fmt.Printf("%d of %d requests failed\n", len(failures), sent)
			return errors.Join(failures[:min(5, len(failures))]...)
		}
	}
}

func printCertificate(address string) error {
	conn, err := tls.DialWithDialer(&net.Dialer{Timeout: timeout}, "tcp", address, trustAny)
	if err != nil {
		return err
	}
	fmt.Print(strings.Join(conn.ConnectionState().PeerCertificates[0].DNSNames, " "))
	return conn.Close()
}

func resolve(server, name string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(server, "53"))
	}}
	ips, err := resolver.LookupNetIP(ctx, "ip4", name)
	if err == nil {
		fmt.Print(ips[0].Unmap())
	}
	return err
}
