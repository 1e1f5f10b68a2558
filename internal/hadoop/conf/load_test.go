package conf

import (
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func writeFile(t *testing.T, dir, name, content string) string {
	t.Helper()
	file := filepath.Join(dir, name)
	if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(file, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	return file
}

// document puts the first of its elements on line 2, and one on each line after that.
func document(elements ...string) string {
	return `<configuration xmlns:xi="http://www.w3.org/2001/XInclude">` + "\n" +
		strings.Join(elements, "\n") + "\n</configuration>"
}

func prop(name, value string) string {
	return "<property><name>" + name + "</name><value>" + value + "</value></property>"
}

func checkLoad(t *testing.T, want Conf, files ...string) {
	t.Helper()
	got, err := Load(files...)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("Load (-want +got):\n%s", diff)
	}
}

func TestLaterFilesWinUnlessFinal(t *testing.T) {
	dir := t.TempDir()
	first := writeFile(t, dir, "first.xml", document(
		prop("replaced", "1"),
		prop("kept", "1"),
		"<property><name>locked</name><value>1</value><final>true</final></property>",
		`<property name="short" value="1" final="true"/>`,
		prop(" spaced\n", " a &amp; <![CDATA[<b>]]> "),
	))
	second := writeFile(t, dir, "second.xml", document(
		prop("replaced", "2"), prop("kept", ""), prop("locked", "2"), prop("short", "2"), "<property/>",
	))
	checkLoad(t, Conf{"replaced": "2", "kept": "1", "locked": "1", "short": "1", "spaced": " a & <b> "}, first, second)
}

func TestExpansion(t *testing.T) {
	t.Setenv("CONF_SET", "set")
	t.Setenv("CONF_EMPTY", "")
	current, err := user.Current()
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	first := writeFile(t, dir, "first.xml", document(
		prop("address", "${host}:${port.${id}}"),
		prop("env", "${env.CONF_SET}|${env.CONF_EMPTY:-a}|${env.CONF_EMPTY-b}|${env.CONF_UNSET-c}"),
		prop("home", "/user/${user.name}"),
		prop("undefined", "${nothing} ${env.CONF_UNSET}"),
		prop("self", "${self}:x"),
	))
	second := writeFile(t, dir, "second.xml", document(prop("host", "rm"), prop("id", "a"), prop("port.a", "1")))
	checkLoad(t, Conf{
		"address": "rm:1", "host": "rm", "id": "a", "port.a": "1",
		"env":       "set|a||c",
		"home":      "/user/" + current.Username,
		"undefined": "${nothing} ${env.CONF_UNSET}",
		"self":      "${self}:x",
	}, first, second)
}

func TestInclude(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, dir, "sub/one.xml", prop("single", "included"))
	writeFile(t, dir, "sub/mounts.xml",
		document(prop("a", "included"), prop("b", "included"), `<xi:include href="sub/one.xml"/>`))
	checkLoad(t, Conf{"a": "included", "b": "after", "c": "fallback", "single": "included"},
		writeFile(t, dir, "site.xml", document(
			prop("a", "before"),
			`<xi:include href="sub/mounts.xml"><xi:fallback>`+prop("unused", "1")+`</xi:fallback></xi:include>`,
			prop("b", "after"),
			`<xi:include href="absent.xml"><xi:fallback>`+prop("c", "fallback")+`</xi:fallback></xi:include>`,
		)))
}

func TestLatin1(t *testing.T) {
	content := `<?xml version="1.0" encoding="ISO-8859-1"?>` + document(prop("name", "caf\xe9"))
	checkLoad(t, Conf{"name": "café"}, writeFile(t, t.TempDir(), "site.xml", content))
}

func TestErrorsNameFileAndLine(t *testing.T) {
	for name, c := range map[string]struct{ content, want string }{
		"unclosed tag":   {document(prop("a", "1"), "<property><name>b</property>"), "site.xml:3: malformed XML"},
		"truncated":      {"<configuration>\n" + prop("a", "1"), "site.xml:2: malformed XML"},
		"empty":          {"", "site.xml:1: there is no <configuration>"},
		"other document": {"<project/>", "site.xml:1: the top element is <project>"},
		"cycle": {
			document(prop("b", "${a}"), prop("a", "${b}")), "site.xml:3: the ${…} references in a nest",
		},
		"explosion": {
			document(prop("a", "${b}${b}${b}"), prop("b", "${a}${a}${a}")), "site.xml:2: a expands to more than",
		},
		"missing include": {document(`<xi:include href="absent.xml"/>`), "site.xml:2: the included file"},
		"remote include":  {document(`<xi:include href="http://127.0.0.1/a.xml"/>`), "site.xml:2: cannot include"},
		"include cycle":   {document(`<xi:include href="site.xml"/>`), "site.xml:2: includes nest"},
		"include as text": {
			document(prop("a", `<xi:include href="a.txt" parse="text"/>`)), "site.xml:2: XInclude inside",
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := LoadWith(nil, writeFile(t, t.TempDir(), "site.xml", c.content))
			if err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want an error containing %q", err, c.want)
			}
		})
	}
}
