package mesh_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/mizzen-mesh/mizzen/internal/report"
)

func statefulSet(replicas int) string {
	return fmt.Sprintf(`---
{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: pg}, spec: {serviceName: pg, replicas: %d,
  template: {metadata: {labels: {app: pg}}}}}
---
{apiVersion: v1, kind: Service, metadata: {name: pg}, spec: {clusterIP: None, selector: {app: pg}}}
`, replicas)
}

func denying(label string) string {
	return object("security.istio.io/v1", "AuthorizationPolicy",
		"selector: {matchLabels: {"+label+"}}, action: DENY, rules: [{}]")
}

const secondPod = "statefulset.kubernetes.io/pod-name: pg-1"

func TestSelectorsSeeTheLabelsThatControllersAdd(t *testing.T) {
	const denied, index = "AuthorizationPolicy default/it", "batch.kubernetes.io/job-completion-index: "
	job := func(spec string) string { return object("batch/v1", "Job", "template: {}, "+spec) }
	service := object("v1", "Service", "ports: [{port: 80}], selector: {"+secondPod+"}")
	three, indexed := statefulSet(3), job("completionMode: Indexed, completions: 2")
	for _, q := range []question{
		{three + denying(secondPod), to("pg-1.pg", 80), report.Refused, denied},
		{three + denying(secondPod), to("pod/pg-1", 80), report.Refused, denied},
		{three + denying(secondPod), to("sts/pg", 80), report.Refused, denied},
		{three + denying(secondPod), to("pg-2.pg", 80), report.Allowed, "To:sts/pg.default (other replicas)"},
		{three + denying("apps.kubernetes.io/pod-index: '2'"), to("pg-2.pg", 80), report.Refused, denied},
		{three + denying("apps.kubernetes.io/pod-index: '02'"), to("sts/pg", 80), report.Allowed, ""},
		{statefulSet(1) + denying(secondPod), to("sts/pg", 80), report.Allowed, "To:sts/pg.default Address"},
		{three + service, to("svc/it", 80), report.Allowed, "To:pod/pg-1.default"},
		{job("") + denying("job-name: it"), to("job/it", 80), report.Refused, denied},
		{job("") + denying("batch.kubernetes.io/job-name: it"), to("job/it", 80), report.Refused, denied},
		{job("manualSelector: true") + denying("job-name: it"), to("job/it", 80), report.Allowed, ""},
		{indexed + denying(index+"'1'"), to("job/it", 80), report.Refused, "job/it.default (index 1)"},
		{indexed + denying(index+"'2'"), to("job/it", 80), report.Allowed, ""},
	} {
		q.check(t, shop)
	}
	// No pod stands for other replicas when there are none.
	only := statefulSet(1) + denying("apps.kubernetes.io/pod-index: '0'")
	if answer, err := open(t, shop+only).CanReach(from("deploy/client", "sts/pg", 80)); err != nil ||
		len(answer.Hops) != 1 {
		t.Errorf("got %+v, %v", answer, err)
	}
}

func TestPreviewOfAChangeToOneReplica(t *testing.T) {
	deny := denying(secondPod)
	for _, c := range []struct{ objects, apply, remove, want string }{
		{statefulSet(3), deny, "", "closed [pod/pg-1.default]"},
		{statefulSet(3) + deny, "", deny, "opened [pod/pg-1.default]"},
		{statefulSet(3) + deny, statefulSet(4), "", ""},
		{statefulSet(3) + deny, statefulSet(3), statefulSet(3), ""},
	} {
		m := open(t, shop+c.objects)
		change(t, t.TempDir(), m, c.apply, c.remove)
		var got []string
		for _, target := range m.Preview().Targets {
			for _, flow := range target.Flows {
				got = append(got, fmt.Sprintf("%s %v", flow.Change, target.Pods))
			}
		}
		if got = slices.Compact(got); fmt.Sprint(got) != "["+c.want+"]" {
			t.Errorf("%+v: got %q", c, got)
		}
	}
	m := open(t, shop+statefulSet(3)+deny)
	change(t, t.TempDir(), m, statefulSet(1), "")
	if answer, err := m.CanReach(from("deploy/client", "sts/pg", 80)); err != nil || answer.Verdict != report.Allowed {
		t.Errorf("after scaling down: got %+v, %v", answer, err)
	}
}
