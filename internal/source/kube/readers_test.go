package kube

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

func readerEntry(ctx *krt.Context, in *model.Inputs, account model.Key) string {
	if allowed, has := in.SecretReaders.Fetch(ctx, account); has {
		return fmt.Sprint(allowed)
	}
	return "no entry"
}

func TestAReviewIsRepeatedAndOutlastsErrors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		graph, account := krt.NewGraph(), model.Key{Namespace: "edge", Name: "gateway"}
		in := &model.Inputs{SecretReaders: krt.NewInput[model.Key](graph, "readers", krt.Same[bool])}
		in.SecretReaders.Replace(nil)
		wanted := krt.NewInput[model.Key](graph, "wanted", krt.Same[struct{}])
		wanted.Replace(map[model.Key]struct{}{account: {}})
		var (
			mu     sync.Mutex
			answer = func() (bool, error) { return false, errors.New("broken") }
			asked  int
			health Health
		)
		go newReviews(func(context.Context, model.Key) (bool, error) {
			mu.Lock()
			defer mu.Unlock()
			asked++
			return answer()
		}, in.SecretReaders, &health, wanted.Collection).run(t.Context())
		go graph.Run(t.Context())
		// after gives an answer for some time, and returns the number of reviews in that time.
		after := func(wait time.Duration, allowed bool, err error, want string, problems int) int {
			t.Helper()
			mu.Lock()
			asked, answer = 0, func() (bool, error) { return allowed, err }
			mu.Unlock()
			time.Sleep(wait)
			synctest.Wait()
			var got string
			if graph.Read(func(ctx *krt.Context) { got = readerEntry(ctx, in, account) }); got != want ||
				len(health.Problems()) != problems {
				t.Fatalf("got %s and the problems %q, want %s and %d", got, health.Problems(), want, problems)
			}
			mu.Lock()
			defer mu.Unlock()
			return asked
		}
		after(time.Hour, false, errors.New("broken"), "no entry", 1)
		if n := after(time.Hour, false, nil, "false", 0); n < 60 || n > 67 {
			t.Errorf("a refused account had %d reviews in an hour", n)
		}
		after(maxReviewRetry, true, nil, "true", 0)
		if n := after(time.Hour, true, nil, "true", 0); n < 12 || n > 14 {
			t.Errorf("an allowed account had %d reviews in an hour", n)
		}
		after(time.Hour, false, errors.New("broken"), "true", 1)
		after(time.Hour, false, &url.Error{Err: errors.New("refused")}, "true", 1)
		after(confirmPause/2, false, nil, "true", 0) // As from an API server that has just started.
		after(confirmPause, true, nil, "true", 0)
		after(reviewInterval+confirmPause, false, nil, "false", 0)
		after(time.Hour, false, errors.New("broken"), "false", 1)
		wanted.Delete(account)
		synctest.Wait()
		if n := after(time.Hour, true, nil, "no entry", 0); n > 0 {
			t.Errorf("an account that is not wanted had %d reviews", n)
		}
	})
}

func (s runningSource) awaitReader(account model.Key, want string) {
	s.Helper()
	s.await(want, func(ctx *krt.Context) string { return readerEntry(ctx, s.inputs, account) })
}

// bind gives a subject one rule, in a namespace or else in all.
func (c realCluster) bind(t *testing.T, name, namespace string, subject rbacv1.Subject, rule rbacv1.PolicyRule) {
	rbac, meta := c.client.RbacV1(), metav1.ObjectMeta{Name: name}
	_, err := rbac.ClusterRoles().Create(t.Context(),
		&rbacv1.ClusterRole{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{rule}}, metav1.CreateOptions{})
	must(t, err)
	role, subjects := rbacv1.RoleRef{Kind: "ClusterRole", Name: name}, []rbacv1.Subject{subject}
	if namespace == "" {
		_, err = rbac.ClusterRoleBindings().Create(t.Context(),
			&rbacv1.ClusterRoleBinding{ObjectMeta: meta, RoleRef: role, Subjects: subjects}, metav1.CreateOptions{})
	} else {
		_, err = rbac.RoleBindings(namespace).Create(t.Context(),
			&rbacv1.RoleBinding{ObjectMeta: meta, RoleRef: role, Subjects: subjects}, metav1.CreateOptions{})
	}
	must(t, err)
}

func (c realCluster) testReaders(t *testing.T) {
	secrets := func(verb string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{verb}}
	}
	account := func(name string) rbacv1.Subject {
		return rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: "default", Name: name}
	}
	c.bind(t, "lists", "default", account("lists"), secrets("list"))
	c.bind(t, "gets", "default", account("gets"), secrets("get"))
	c.bind(t, "elsewhere", "kube-public", account("elsewhere"), secrets("list"))
	c.bind(t, "group", "kube-public",
		rbacv1.Subject{Kind: rbacv1.GroupKind, Name: "system:serviceaccounts:kube-public"},
		secrets("list"))
	want := map[model.Key]string{
		{Namespace: "default", Name: "lists"}: "true", {Namespace: "kube-public", Name: "any"}: "true",
		{Namespace: "default", Name: "gets"}: "false", {Namespace: "default", Name: "elsewhere"}: "false",
	}
	s := start(t, c.allow(t, "reviewer"), false)
	for account := range want {
		s.readers.Set(account, struct{}{})
	}
	s.awaitState("[] [] [missing permission to create subjectaccessreviews.authorization.k8s.io]")
	for account := range want {
		s.awaitReader(account, "no entry")
	}
	c.bind(t, "reviews", "", rbacv1.Subject{Kind: rbacv1.UserKind, Name: "reviewer"}, rbacv1.PolicyRule{
		APIGroups: []string{"authorization.k8s.io"}, Resources: []string{"subjectaccessreviews"},
		Verbs: []string{"create"},
	})
	for account, answer := range want {
		s.awaitReader(account, answer)
	}
	s.awaitState("[] [] []")
	c.bind(t, "late", "default", account("gets"), secrets("list"))
	s.awaitReader(model.Key{Namespace: "default", Name: "gets"}, "true")
}
