package cli

import (
	"fmt"
	"net"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/net/http/httpguts"

	"github.com/mizzen-mesh/mizzen/internal/literal"
	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/istioctl/internal/explain"
)

func canReachCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "can-reach SOURCE DEST:PORT",
		Short: "Check whether one workload can reach another, and which policy decides",
		Long: `Check whether one workload can reach another. The answer shows the path and the policy that decides.
The command reads configuration only, and makes no connection.

SOURCE is pod/NAME.NAMESPACE, deploy/NAME.NAMESPACE (or sts, ds, job, workloadentry) or an IP address.
DEST is one of those, a hostname, svc/NAME.NAMESPACE, or external/NAME.NAMESPACE for a Service's load balancer,
external IP or node port.

--method, --path, --header and --no-token describe an HTTP request. They matter only if a waypoint is on the path.

Exit status:
  0  allowed
  1  refused by at least one endpoint, or there is no endpoint
  2  unknown, or an error`,
		Example: `  istioctl x can-reach deploy/web.store svc/cart.store:80
  istioctl x can-reach -f samples/store/app deploy/web.store svc/cart.store:80 --method GET --path /items`,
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
		"the request has no JWT in any header, query parameter or cookie that the waypoint reads")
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

func completeQuery(query *report.Query, source, destination string, headers []string) error {
	host, port, err := net.SplitHostPort(destination)
	if err != nil {
		return fmt.Errorf("%q is not DEST:PORT, such as svc/web.shop:80 or [fd00::1]:80", destination)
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
