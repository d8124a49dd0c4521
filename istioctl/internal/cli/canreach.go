package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/net/http/httpguts"

	"github.com/mizzen-mesh/mizzen/internal/literal"
	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/istioctl/internal/explain"
)

func canReachCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "can-reach SOURCE DEST:PORT|URL",
		Short: "Check whether a workload or the internet can reach a destination, and which policy decides",
		Long: `Check whether a caller can reach a destination. The answer shows the path and the policy that decides.
The command reads configuration only, and makes no connection.

SOURCE is pod/NAME.NAMESPACE, deploy/NAME.NAMESPACE (or sts, ds, job, workloadentry), an IP address, or
"internet" for any public address.
DEST is a workload, an IP address, a hostname, svc/NAME.NAMESPACE, or external/NAME.NAMESPACE for a Service's
load balancer, external IP or node port.

A URL is http://HOST/PATH, https://HOST/PATH, tls://HOST:PORT or tcp://HOST:PORT. From outside the cluster, it leads to
the ingress gateway that has a listener for it. If several have one, choose with --gateway.

--method, --path, --header and --no-token describe an HTTP request. They matter only if a waypoint or a gateway is
on the path.

Exit status:
  0  allowed
  1  refused by at least one endpoint, or there is no endpoint
  2  unknown, or an error`,
		Example: `  istioctl x can-reach deploy/web.store svc/cart.store:80
  istioctl x can-reach -f samples/store/app deploy/web.store svc/cart.store:80 --method GET --path /items
  istioctl x can-reach internet https://shop.example.com/cart --method POST --no-token
  istioctl x can-reach 203.0.113.7 tcp://db.example.com:5432 --gateway partners.edge`,
		Args: cobra.ExactArgs(2),
	}
	var query report.Query
	var headers []string
	subject, format := newSubject(t, cmd), choiceFlag(cmd, "output", "o", "the output format", "text", "json", "yaml")
	cmd.Flags().StringVar(&query.Method, "method", "", "the HTTP method of the request, such as GET")
	cmd.Flags().StringVar(&query.Path, "path", "", "the path and query of the request, such as /items?page=2")
	cmd.Flags().StringArrayVarP(&headers, "header", "H", nil,
		"a header of the request as 'NAME: VALUE', or 'NAME:' for one that is not sent; may be repeated")
	cmd.Flags().BoolVar(&query.NoToken, "no-token", false,
		"the request has no JWT in any header, query parameter or cookie that a proxy reads")
	cmd.Flags().StringVar(&query.Gateway, "gateway", "",
		"the ingress gateway that DNS gives for the destination, as NAME.NAMESPACE")
	cmd.Flags().StringVar(&query.ServerName, "server-name", "",
		"the TLS server name (SNI) that the caller sends; the default is the host of an https or tls URL")
	cmd.Flags().StringVar(&query.ClientCertificate, "client-cert", "",
		"the `NAME` in a valid certificate that the caller shows to a gateway: a URI or a DNS name, not a file; "+
			"or none")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := completeQuery(&query, args[0], args[1], headers); err != nil {
			return err
		}
		m, err := subject.openAndWarn(cmd)
		if err != nil {
			return err
		}
		reach, err := m.CanReach(query)
		if err == nil {
			err = answer(cmd, format, reach, explain.Reach)
		}
		switch {
		case err != nil || reach.Verdict == report.Allowed:
			return err
		case reach.Verdict == report.Refused:
			return exitError{status: statusNo}
		}
		return exitError{status: statusFailed}
	}
	return withExitStatus(statusFailed, statusFailed, cmd)
}

// readURL puts the scheme and the path in a query, and returns HOST:PORT.
func readURL(query *report.Query, text string) (string, error) {
	u, err := url.Parse(text)
	if err != nil { // Its text has the whole URL, which may hold a token.
		return "", fmt.Errorf("the URL is not valid: %w", errors.Unwrap(err))
	}
	usual, known := map[string]string{
		report.SchemeHTTP: "80", report.SchemeHTTPS: "443", report.SchemeTLS: "", report.SchemeTCP: "",
	}[u.Scheme]
	hasPath := u.Path != "" || u.RawQuery != ""
	switch {
	case !known:
		return "", fmt.Errorf("the URL's scheme %q is not http, https, tls or tcp", u.Scheme)
	case u.Hostname() == "":
		return "", errors.New("the URL has no host")
	case u.User != nil:
		return "", errors.New("the URL has a user name: give an Authorization header with --header instead")
	case usual == "" && (u.Port() == "" || hasPath):
		return "", fmt.Errorf("write the URL as %s://HOST:PORT", u.Scheme)
	case hasPath && query.Path != "":
		return "", errors.New("the URL has a path, so leave out --path")
	case usual != "":
		query.Path = cmp.Or(query.Path, u.RequestURI())
	}
	query.Scheme = u.Scheme
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), usual)), nil
}

func completeQuery(query *report.Query, source, destination string, headers []string) error {
	if strings.Contains(destination, "://") {
		var err error
		if destination, err = readURL(query, destination); err != nil {
			return err
		}
	}
	if query.ServerName != "" && query.Scheme == report.SchemeHTTP {
		return errors.New("--server-name is for TLS, and the URL starts with http://")
	}
	host, port, err := net.SplitHostPort(destination)
	if err != nil {
		return fmt.Errorf("%q is not DEST:PORT, such as svc/web.shop:80 or [fd00::1]:80, or a URL", destination)
	}
	query.Source, query.Destination = source, host
	if query.Port, err = literal.ParsePort(port); err != nil {
		return fmt.Errorf("the port %q %w", port, err)
	}
	if query.Method != "" &&
		(!httpguts.ValidHeaderFieldName(query.Method) || query.Method != strings.ToUpper(query.Method)) {
		return fmt.Errorf("--method: %q is not an HTTP method; write it in upper case, such as GET", query.Method)
	}
	if query.Path != "" && !strings.HasPrefix(query.Path, "/") {
		return fmt.Errorf("--path: %q does not start with /", query.Path)
	}
	for _, header := range headers {
		at := strings.IndexAny(header, ":=")
		if at < 0 || !httpguts.ValidHeaderFieldName(header[:at]) {
			return fmt.Errorf("--header: %.30q is not NAME: VALUE", header)
		}
		name, value := strings.ToLower(header[:at]), strings.TrimSpace(header[at+1:])
		if query.Headers == nil {
			query.Headers = map[string]string{}
		}
		if earlier, repeated := query.Headers[name]; value == "" {
			query.Absent = append(query.Absent, name)
		} else if repeated { // Envoy matches on the joined values.
			query.Headers[name] = earlier + "," + value
		} else {
			query.Headers[name] = value
		}
	}
	return nil
}
