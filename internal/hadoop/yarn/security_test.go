package yarn

import (
	"testing"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

func TestASecureClientGivesItsBareNameOnlyIfAllowed(t *testing.T) {
	daemon := startDaemon(t, &wire.ResourceTypesResponse{})
	conf := confFor(daemon.address)
	conf["hadoop.security.authentication"] = "kerberos"
	_, err := newTestClient(t, conf).ResourceTypes(t.Context())
	wantError(t, err, "the server does not use Kerberos")
	wantCalls(t, daemon)

	conf["ipc.client.fallback-to-simple-auth-allowed"] = "true"
	if _, err := newTestClient(t, conf).ResourceTypes(t.Context()); err != nil {
		t.Error(err)
	}
}

func TestTheRenewerIsTheResourceManager(t *testing.T) {
	conf := confFor("RM1.example:8032")
	_, err := newTestClient(t, conf).Renewer(t.Context())
	wantError(t, err, "yarn.resourcemanager.principal is not set")

	conf[principalKey] = "rm/_HOST@R"
	if got, err := newTestClient(t, conf).Renewer(t.Context()); got != "rm/rm1.example@R" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}
