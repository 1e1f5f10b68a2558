package yarn

import (
	"context"
	"errors"
	"net"
	"slices"
	"testing"

	"github.com/treadle-ml/treadle/internal/hadoop/auth/identity"
	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

var someApplication = ApplicationID{1700000000000, 1}

func confFor(address string) hadoopconf.Conf {
	return hadoopconf.Conf{
		"yarn.resourcemanager.address":             address,
		"yarn.resourcemanager.scheduler.address":   address,
		"yarn.resourcemanager.connect.max-wait.ms": "10000",
	}
}

func newTestClient(t *testing.T, conf hadoopconf.Conf) *Client {
	t.Helper()
	client, err := NewClient(conf, identity.User{Name: "alice"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

func reportOf(state State) *wire.ReportResponse {
	return &wire.ReportResponse{Report: &wire.ReportResponse_Report{State: new(int32(state))}}
}

func closedPort(t *testing.T) string {
	listener := listen(t)
	if err := listener.Close(); err != nil {
		t.Fatal(err)
	}
	return listener.Addr().String()
}

// wantCalls compares each call as "method as login".
func wantCalls(t *testing.T, daemon *fakeDaemon, want ...string) {
	t.Helper()
	var got []string
	for _, call := range daemon.recorded() {
		got = append(got, call.method+" as "+call.login)
	}
	if !slices.Equal(got, want) {
		t.Errorf("the calls were %q, want %q", got, want)
	}
}

func TestResourceManagerAddresses(t *testing.T) {
	ha := hadoopconf.Conf{
		"yarn.resourcemanager.ha.enabled":          "true",
		"yarn.resourcemanager.ha.rm-ids":           "a, b",
		"yarn.resourcemanager.hostname.a":          "one",
		"yarn.resourcemanager.hostname.b":          "two",
		"yarn.resourcemanager.scheduler.address.b": "other:1",
	}
	for _, c := range []struct {
		endpoint endpoint
		conf     hadoopconf.Conf
		want     []string
	}{
		{clientEndpoint, hadoopconf.Conf{"yarn.resourcemanager.hostname": " rm\n"}, []string{"rm:8032"}},
		{clientEndpoint, ha, []string{"one:8032", "two:8032"}},
		{masterEndpoint, ha, []string{"one:8030", "other:1"}},
	} {
		if service, err := c.endpoint.service(c.conf, nil); err != nil || !slices.Equal(service.Addresses, c.want) {
			t.Errorf("got %q, %v; want %q", service.Addresses, err, c.want)
		}
	}
	for want, conf := range map[string]hadoopconf.Conf{
		"no ResourceManager is configured: set HADOOP_CONF_DIR": {},
		"ha.rm-ids is not set": {"yarn.resourcemanager.ha.enabled": "true"},
		"yarn.resourcemanager.hostname.a": {
			"yarn.resourcemanager.ha.enabled": "true", "yarn.resourcemanager.ha.rm-ids": "a",
		},
	} {
		_, err := NewClient(conf, identity.User{})
		wantError(t, err, want)
	}
}

func TestFirstContactIsNotRetried(t *testing.T) {
	address := closedPort(t)
	_, _, err := newTestClient(t, confFor(address)).NewApplication(t.Context())
	wantError(t, err, "no answer from "+address)
	wantError(t, err, "connection refused; check that the ResourceManager is running")

	daemon := startDaemon(t, hangUp{}, &wire.Empty{})
	if _, _, err := newTestClient(t, confFor(daemon.address)).
		NewApplication(t.Context()); !errors.Is(err, ErrUnreachable) {
		t.Errorf("got %v, want ErrUnreachable", err)
	}
}

func TestClientRedials(t *testing.T) {
	daemon := startDaemon(t, reportOf(StateAccepted), hangUp{}, rawBytes("\x00\x00\x00\x09cut"), reportOf(StateRunning))
	client := newTestClient(t, confFor(daemon.address))
	for _, want := range []State{StateAccepted, StateRunning} {
		if report, err := client.Report(t.Context(), someApplication); report.State != want || err != nil {
			t.Errorf("got %v, %v; want %v", report.State, err, want)
		}
	}
}

func TestClientFindsTheActiveResourceManager(t *testing.T) {
	standby := startDaemon(t, exception{"org.apache.hadoop.ipc.StandbyException", "not active"})
	active := startDaemon(t, reportOf(StateRunning), reportOf(StateRunning))
	client := newTestClient(t, hadoopconf.Conf{
		"yarn.resourcemanager.ha.enabled": "true",
		"yarn.resourcemanager.ha.rm-ids":  "a,b,c",
		"yarn.resourcemanager.address.a":  closedPort(t),
		"yarn.resourcemanager.address.b":  standby.address,
		"yarn.resourcemanager.address.c":  active.address,
	})
	for range 2 {
		if _, err := client.Report(t.Context(), someApplication); err != nil {
			t.Fatal(err)
		}
	}
	wantCalls(t, standby, "getApplicationReport as alice")
}

func TestKerberosIsNamed(t *testing.T) {
	kerberos := &wire.Sasl_Offer{Method: new("KERBEROS"), Mechanism: new("GSSAPI")}
	daemon := startDaemonOffering(t, []*wire.Sasl_Offer{tokenOffer("auth"), kerberos})
	_, _, err := newTestClient(t, confFor(daemon.address)).NewApplication(t.Context())
	wantError(t, err, "requires a Kerberos login")
}

func TestMalformedReplies(t *testing.T) {
	frame := func(callID uint32, rest string) rawBytes {
		encoded, err := rpc.EncodeFrame(&wire.ResponseHeader{
			CallId: &callID, Status: wire.ResponseHeader_SUCCESS.Enum(),
		})
		if err != nil {
			t.Fatal(err)
		}
		encoded[3] += byte(len(rest))
		return rawBytes(string(encoded) + rest)
	}
	for name, reply := range map[string]rawBytes{
		"a web server":       "HTTP/1.1 400 Bad Request\r\n\r\n",
		"an empty frame":     "\x00\x00\x00\x00",
		"an empty header":    "\x00\x00\x00\x01\x00",
		"an overlong header": "\x00\x00\x00\x02\x7f\x00",
		"another call's id":  frame(5, "\x00"),
		"no body":            frame(0, ""),
		"a garbled body":     frame(0, "\x02\xff\xff"),
	} {
		t.Run(name, func(t *testing.T) {
			_, _, err := newTestClient(t, confFor(startDaemon(t, reply).address)).NewApplication(t.Context())
			wantError(t, err, "the reply is not Hadoop RPC")
		})
	}
}

func TestASilentServerDoesNotHangACall(t *testing.T) {
	t.Run("deadline", func(t *testing.T) {
		conf := confFor(startDaemon(t, stall(func() {})).address)
		conf["yarn.resourcemanager.connect.max-wait.ms"] = "100"
		if _, _, err := newTestClient(t, conf).NewApplication(t.Context()); !errors.Is(err, ErrUnreachable) {
			t.Errorf("got %v, want ErrUnreachable", err)
		}
	})
	t.Run("cancelled", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		client := newTestClient(t, confFor(startDaemon(t, stall(cancel)).address))
		if _, _, err := client.NewApplication(ctx); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v, want context.Canceled", err)
		}
	})
	t.Run("closed", func(t *testing.T) {
		clients := make(chan *Client, 1)
		client := newTestClient(t, confFor(startDaemon(t, stall(func() { (<-clients).Close() })).address))
		clients <- client
		if _, _, err := client.NewApplication(t.Context()); !errors.Is(err, net.ErrClosed) {
			t.Errorf("got %v, want net.ErrClosed", err)
		}
	})
}

func TestSubmitRepeatsASubmissionThatWasLost(t *testing.T) {
	lost := exception{"org.apache.hadoop.yarn.exceptions.ApplicationNotFoundException", ""}
	daemon := startDaemon(t, &wire.Empty{}, reportOf(StateNewSaving), lost, &wire.Empty{}, reportOf(StateAccepted))
	submission := Submission{ID: someApplication, Launch: Launch{Args: []string{"true"}}}
	if err := newTestClient(t, confFor(daemon.address)).Submit(t.Context(), submission); err != nil {
		t.Fatal(err)
	}
	submit, report := "submitApplication as alice", "getApplicationReport as alice"
	wantCalls(t, daemon, submit, report, report, submit, report)
}

func TestJavaStackTracesAreRemoved(t *testing.T) {
	const trace = "java.io.IOException: disk\n full\n\tat org.apache.Disk.write(Disk.java:1)\n\tat java.base/java.lang.Thread.run(Native Method)\n" +
		"Caused by: quota\n\t... 2 more\n"
	failed := reportOf(StateFailed)
	failed.Report.Diagnostics = new(trace)
	client := newTestClient(t, confFor(startDaemon(t, exception{"java.io.IOException", trace}, failed).address))

	_, err := client.Report(t.Context(), someApplication)
	if want := "look up application_1700000000000_0001: disk full (IOException)"; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
	report, err := client.Report(t.Context(), someApplication)
	if want := "java.io.IOException: disk\n full\nCaused by: quota"; report.Diagnostics != want || err != nil {
		t.Errorf("got %q, %v; want %q", report.Diagnostics, err, want)
	}
}
