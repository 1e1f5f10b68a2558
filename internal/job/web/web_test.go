package web

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os/user"
	"regexp"
	"strings"
	"testing"

	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/job/history/eventlog"
	"github.com/treadle-ml/treadle/internal/storage/local"
)

const caller = "127.0.0.9"

func ask(t *testing.T, site http.Handler, method, path, cookie string) *httptest.ResponseRecorder {
	call, reply := httptest.NewRequestWithContext(t.Context(), method, path, nil), httptest.NewRecorder()
	call.RemoteAddr = caller + ":1234"
	call.Header.Set("Cookie", cookie)
	NewServer("/secret/", site).Handler.ServeHTTP(reply, call)
	return reply
}

func emptyJob(t *testing.T, board string) Job {
	return Job{
		Summary: func(context.Context) (*history.Summary, error) { return history.Summarise(nil, nil), nil },
		Output:  eventlog.NewBrowser(local.NewStore(), t.TempDir(), nil), Board: func() string { return board },
	}
}

func TestRoutes(t *testing.T) {
	for call, want := range map[string]int{
		"GET /secret": 200, "GET /secret/": 200, "GET /secret//job.json": 200, "GET /secret/assets/job.js": 200,
		"HEAD /secret/output.json?after=1-2": 200,
		"GET /":                              404, "GET /job.json": 404, "GET /secrets/": 404, "GET /secre": 404,
		"GET /secret/assets":           404,
		"GET /secret/assets/../web.go": 404,
		"GET /secret/tensorboard/":     404, "PUT /secret/job.json": 405, "POST /secret/tensorboard/": 405,
		"GET /secret/output.json?lines=0": 400, "GET /secret/output.json?hex=7": 400,
		"GET /secret/output.json?before=1-2x": 400, "GET /secret/output.json?stream=out": 400,
	} {
		method, path, _ := strings.Cut(call, " ")
		if reply := ask(t, emptyJob(t, ""), method, path, ""); reply.Code != want {
			t.Errorf("%s: %d %s", call, reply.Code, reply.Body)
		}
	}
}

func TestThePolicyAllowsEachPagesOwnScript(t *testing.T) {
	for _, site := range []http.Handler{emptyJob(t, ""), Jobs(nil)} {
		reply := ask(t, site, "GET", "/secret/", "")
		hash := sha256.Sum256([]byte(regexp.MustCompile(`<script>(.*)</script>`).
			FindStringSubmatch(reply.Body.String())[1]))
		if want := base64.StdEncoding.EncodeToString(hash[:]); !strings.Contains(
			reply.Header().Get("Content-Security-Policy"), want) {
			t.Errorf("the policy lacks %s", want)
		}
	}
}

func TestTensorBoardGetsThePathWithoutTheSecret(t *testing.T) {
	board := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, call *http.Request) {
		_, _ = io.WriteString(reply, call.RequestURI)
	}))
	defer board.Close()
	if reply := ask(t, emptyJob(t, board.URL+"/"), "GET", "/secret/tensorboard/data/runs?a=b",
		""); reply.Body.String() != "/data/runs?a=b" {
		t.Errorf("got %d %s", reply.Code, reply.Body)
	}
}

func TestTheSidecarPassesOnEveryMethodButOnlyBeneathItsSecret(t *testing.T) {
	board := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, call *http.Request) {
		_, _ = io.WriteString(reply, call.Method+" "+call.RequestURI)
	}))
	defer board.Close()
	server := NewBoardServer("/secret/", func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", board.Listener.Addr().String())
	})
	for path, want := range map[string]string{
		"/secret/data/runs?a=b": "POST /data/runs?a=b", "/secret/": "POST /", "/data/runs": "There is no page",
		"/secrets/": "There is no page",
	} {
		reply := httptest.NewRecorder()
		server.Handler.ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), "POST", path, nil))
		if !strings.HasPrefix(reply.Body.String(), want) {
			t.Errorf("%s: got %d %s", path, reply.Code, reply.Body)
		}
	}
}

func TestWhoMayView(t *testing.T) {
	me, err := user.Current()
	if err != nil {
		t.Fatal(err)
	}
	group, err := user.LookupGroupId(me.Gid)
	if err != nil {
		t.Fatal(err)
	}
	kerberos := hadoopconf.Conf{"hadoop.security.authentication": "kerberos", "yarn.admin.acl": "*"}
	withACLs := hadoopconf.Conf{"yarn.acl.enable": "true", "yarn.admin.acl": "admin"}
	for _, test := range []struct {
		hadoop        hadoopconf.Conf
		viewers, user string
		want          int
	}{
		{nil, "", "dr.who", 200}, {hadoopconf.Conf{"yarn.acl.enable": "true"}, "", "dr.who", 200},
		{nil, "a,b", "b", 200}, {nil, "a,b", "owner", 200}, {nil, "a,b", "c", 403}, {nil, "a,", "", 403},
		{nil, "a@x", "a%40x", 200},
		{kerberos, "", "owner", 200}, {kerberos, "", "other", 403}, {kerberos, "", "", 403}, {kerberos, "*", "", 200},
		{withACLs, "", "admin", 200}, {withACLs, "", "other", 403},
		{nil, ", " + group.Name, me.Username, 200}, {nil, ", no-such-group", me.Username, 403},
		{nil, ", " + group.Name, "--help", 403},
	} {
		hadoop := hadoopconf.Conf{"yarn.resourcemanager.hostname": caller}
		maps.Copy(hadoop, test.hadoop)
		if reply := ask(t, Guard(emptyJob(t, ""), "owner", test.viewers, hadoop), "GET", "/secret/job.json",
			"proxy-user="+test.user); reply.Code != test.want {
			t.Errorf("%+v: got %d", test, reply.Code)
		}
	}
}

func TestOnlyTheProxyIsBelieved(t *testing.T) {
	for key, want := range map[string]int{
		"yarn.web-proxy.address": 200, "yarn.resourcemanager.webapp.address.rm2": 200, "yarn.nodemanager.address": 403,
	} {
		hadoop := hadoopconf.Conf{"yarn.resourcemanager.hostname": "127.0.0.1", key: caller + ":8088"}
		if reply := ask(t, Guard(emptyJob(t, ""), "owner", "a", hadoop), "GET", "/secret/job.json",
			"proxy-user=owner"); reply.Code != want {
			t.Errorf("with %s: %d", key, reply.Code)
		}
	}
}
