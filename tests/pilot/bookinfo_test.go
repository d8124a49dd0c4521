package pilot

import (
	"fmt"
	"math"
	"regexp"
	"testing"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

// The samples are read from Istio's checkout. What should come of them is from its traffic management tasks.

func TestBookinfoAtAWaypoint(t *testing.T) {
	t.Parallel()
	b := bookinfoAtWaypoint(t)
	b.apply("bookinfo-gateway.yaml")
	b.shares(map[string]int{"reviews-v1": 33, "reviews-v2": 33, "reviews-v3": 33})
	b.runTasks()

	b.apply("destination-rule-all-mtls.yaml", "virtual-service-all-v1.yaml", "virtual-service-reviews-v3.yaml")
	b.page("", "details-v1 reviews-v3 ratings-v1")
}

func TestBookinfoAtAGateway(t *testing.T) {
	t.Run("Mizzen", func(t *testing.T) { bookinfoAtGateway(t, harness.PlaneOptions{}).runTasks() })
	// This shows that the tasks are rightly understood.
	t.Run("istiod", func(t *testing.T) { bookinfoAtGateway(t, istiodForUpstreamEnvoy(t)).runTasks() })
}

func (b *bookinfo) runTasks() {
	b.apply("bookinfo-gateway.yaml", "destination-rule-all.yaml", "virtual-service-all-v1.yaml")
	for _, task := range []func(){b.gatewayPaths, b.requestRouting, b.faults, b.timeouts, b.shifting, b.otherVersions} {
		b.apply("virtual-service-all-v1.yaml")
		b.page("", "details-v1 reviews-v1")
		b.page("jason", "details-v1 reviews-v1")
		task()
	}
}

func (b *bookinfo) gatewayPaths() {
	for _, path := range []string{"/login", "/logout", "/static/app.css", "/api/v1/products", "/api/v1/products/0"} {
		b.visitor.getsNow("GET "+bookinfoURL+path, `^200 .*\| productpage-v1$`)
	}
	for _, path := range []string{"/", "/productpage/more", "/login/", "/api/v2/products", "/metrics"} {
		b.visitor.getsNow("GET "+bookinfoURL+path, `^404 `)
	}
}

func (b *bookinfo) requestRouting() {
	b.apply("virtual-service-reviews-test-v2.yaml")
	b.page("jason", "details-v1 reviews-v2 ratings-v1")
	b.page("jasonette", "details-v1 reviews-v1")
	b.page("", "details-v1 reviews-v1")

	b.apply("virtual-service-reviews-jason-v2-v3.yaml")
	b.page("", "details-v1 reviews-v3 ratings-v1")
	b.page("jason", "details-v1 reviews-v2 ratings-v1")
}

func (b *bookinfo) faults() {
	// Reviews would wait out the delay of 7 s, but the page does not.
	b.apply("virtual-service-reviews-jason-v2-v3.yaml", "virtual-service-ratings-test-delay.yaml")
	b.visitor.gets("GET "+bookinfoURL+"/productpage End-User=jason", `\| productpage-v1 details-v1 reviews: too slow$`)
	b.page("ann", "details-v1 reviews-v3 ratings-v1")
	b.productpage.getsNow(b.direct("reviews")+" End-User=jason", `^200 .*\| reviews-v2 ratings-v1$`)

	b.apply("virtual-service-ratings-test-abort.yaml")
	b.page("jason", "details-v1 reviews-v2 ratings: 500")
	b.page("ann", "details-v1 reviews-v3 ratings-v1")

	b.apply("fault-injection-details-v1.yaml")
	b.page("ann", "details: 555 reviews-v3 ratings-v1")
	b.apply("destination-rule-all.yaml")
}

// timeouts follows a task whose objects are in its text, and not among the samples.
func (b *bookinfo) timeouts() {
	const rule = `{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {name: %[1]s},
  spec: {hosts: [%[1]s], http: [{route: [{destination: {host: %[1]s, subset: %s}}], %s}]}}`
	b.apply(fmt.Sprintf(rule, "ratings", "v1", "fault: {delay: {percentage: {value: 100}, fixedDelay: 2s}}"),
		fmt.Sprintf(rule, "reviews", "v2", ""))
	b.productpage.gets(b.direct("reviews"), `^200 .*\| reviews-v2 ratings-v1$`)
	b.apply(fmt.Sprintf(rule, "reviews", "v2", "timeout: 0.5s"))
	b.visitor.gets("GET "+bookinfoURL+"/productpage", `\| productpage-v1 details-v1 reviews: 504$`)
}

func (b *bookinfo) shifting() {
	b.apply("virtual-service-reviews-90-10.yaml")
	b.shares(map[string]int{"reviews-v1": 90, "reviews-v2": 10})
	b.apply("virtual-service-reviews-80-20.yaml")
	b.shares(map[string]int{"reviews-v1": 80, "reviews-v2": 20})
	b.apply("virtual-service-reviews-50-v3.yaml")
	b.shares(map[string]int{"reviews-v1": 50, "reviews-v3": 50})
	b.apply("destination-rule-reviews.yaml", "virtual-service-reviews-v2-v3.yaml")
	b.shares(map[string]int{"reviews-v2": 50, "reviews-v3": 50})
	b.apply("virtual-service-reviews-v3.yaml")
	b.shares(map[string]int{"reviews-v3": 100})
}

func (b *bookinfo) otherVersions() {
	b.apply("virtual-service-details-v2.yaml", "virtual-service-ratings-db.yaml")
	b.page("", "details-v2 reviews-v3 ratings-v2")
	b.apply("virtual-service-ratings-mysql.yaml")
	b.page("", "details-v2 reviews-v3 ratings-v2-mysql")
	b.apply("virtual-service-ratings-mysql-vm.yaml")
	b.page("", "details-v2 reviews-v3 ratings-v2-mysql-vm")
}

// page waits until a user, or a visitor who has not signed in, gets one page time after time.
func (b *bookinfo) page(user, want string) {
	b.t.Helper()
	line, pattern := "GET "+bookinfoURL+"/productpage", regexp.MustCompile(`^200 .*\| productpage-v1 `+want+`$`)
	if user != "" {
		line += " End-User=" + user
	}
	eventually(b.t, func() error {
		for range 20 {
			if got := b.visitor.send(line); !pattern.MatchString(got) {
				return fmt.Errorf("%s: got %q, want %q", line, got, want)
			}
		}
		return nil
	})
}

// shares waits until the versions of reviews get these percentages of the calls, within 4, and no other gets any.
func (b *bookinfo) shares(want map[string]int) {
	b.t.Helper()
	const calls = 1000
	version := regexp.MustCompile(`^200 .*\| (reviews-v\d)`)
	eventually(b.t, func() error {
		got := map[string]int{}
		for range calls {
			answer := b.productpage.send(b.direct("reviews"))
			found := version.FindStringSubmatch(answer)
			if found == nil || want[found[1]] == 0 {
				return fmt.Errorf("got %q, want one of %v", answer, want)
			}
			got[found[1]]++
		}
		for name, share := range want {
			if math.Abs(100*float64(got[name])/calls-float64(share)) > 4 {
				return fmt.Errorf("of %d calls: %v, want the percentages %v", calls, got, want)
			}
		}
		return nil
	})
}
