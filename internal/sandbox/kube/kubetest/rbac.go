package kubetest

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
)

// Rule allows verbs on a resource, spelled "configmaps" or "deployments.apps".
func Rule(resource string, verbs ...string) rbacv1.PolicyRule {
	plural, group, _ := strings.Cut(resource, ".")
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{plural}, Verbs: verbs}
}

// Grant gives a user rights in a namespace, or everywhere if that is empty, and waits until every
// replica enforces them: none may be stopped or held. The rights last as long as the cluster.
func Grant(t testing.TB, c *kube.Cluster, user kube.User, namespace string, rules ...rbacv1.PolicyRule) {
	t.Helper()
	name := "grant-" + strings.ToLower(rand.Text())
	// A right that nothing else gives shows when a replica has loaded this role and its binding.
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name}, Rules: append([]rbacv1.PolicyRule{Rule(name, "get")}, rules...)}
	ref := rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: name}
	subjects := []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: string(user)}}

	rbac := c.Replicas[0].Client.RbacV1()
	if _, err := rbac.ClusterRoles().Create(t.Context(), role, metav1.CreateOptions{}); err != nil {
		t.Fatal(err)
	}
	var err error
	if namespace == "" {
		binding := &rbacv1.ClusterRoleBinding{ObjectMeta: role.ObjectMeta, RoleRef: ref, Subjects: subjects}
		_, err = rbac.ClusterRoleBindings().Create(t.Context(), binding, metav1.CreateOptions{})
	} else {
		binding := &rbacv1.RoleBinding{ObjectMeta: role.ObjectMeta, RoleRef: ref, Subjects: subjects}
		_, err = rbac.RoleBindings(namespace).Create(t.Context(), binding, metav1.CreateOptions{})
	}
	if err != nil {
		t.Fatal(err)
	}

	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User:               string(user),
		ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: "get", Resource: name},
	}}
	for _, r := range c.Replicas {
		eventually(t, r.Addr+" enforces the grant", func(ctx context.Context) error {
			answer, err := r.Client.AuthorizationV1().SubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
			if err == nil && !answer.Status.Allowed {
				return errors.New("still forbidden")
			}
			return err
		})
	}
}
