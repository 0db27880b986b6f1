package wire

import "testing"

// Real replicas give the other refusals in test/integration. These come from features that are off there, or last only a moment.
func TestRefusals(t *testing.T) {
	for message, want := range map[string]RefusalKind{
		`policy 'p' with binding 'b' denied request: no`:                                                   ByPolicy,
		`policy "p" denied request: no`:                                                                    ByPolicy,
		`policy 'p' with binding 'b' denied request: failed to configure binding: no params`:               Transient,
		`pods "a" is forbidden: ValidatingAdmissionPolicy 'p' denied request: failed to configure policy:`: Transient,
		`pods "a" is forbidden: not yet ready to handle request`:                                           Transient,
		`pods "a" is forbidden: violates PodSecurity "baseline:latest": host namespaces`:                   ByPolicy,
		`pods "a" is forbidden: error looking up service account shop/policy 'p' denied request`:           ByOther,
	} {
		if got := refusalOf(StatusError{Code: 403, message: message}); got == nil || got.Kind != want {
			t.Errorf("%s: got %+v, want kind %d", message, got, want)
		}
	}
	const escalation = `roles.rbac.authorization.k8s.io "r" is forbidden: user "u" (groups=["g"]) is attempting to grant RBAC permissions not currently held`
	if got := refusalOf(StatusError{Code: 403, message: escalation}); got != nil {
		t.Errorf("our own lack of rights is taken for %+v", got)
	}
}
