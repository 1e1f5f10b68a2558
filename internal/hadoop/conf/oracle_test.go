//go:build jars

package conf

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"
)

const fails, notSet = "(fails)", "(not set)"

// A site is a configuration folder, and what to ask about it.
type site struct {
	files     map[string]string
	questions []string
}

func TestJarsSitesAreReadAsHadoopReadsThem(t *testing.T) {
	jars := os.Getenv("HADOOP_JARS")
	if jars == "" {
		t.Fatal("set HADOOP_JARS to the folder of Hadoop's jars, which `scripts/sandbox fetch` fills")
	}
	root, targets := t.TempDir(), "file://"+t.TempDir()
	sites := append(oddSites(), overloadedSite(targets))
	for seed := range uint64(400) {
		sites = append(sites, chooser{rand.New(rand.NewPCG(seed, 0))}.site())
	}
	points := []string{"/a", "/ab", "/b/c/d", "/b/c.d"}
	// Older versions refuse a whole table that has one mount point below another.
	if newer, _ := filepath.Glob(filepath.Join(jars, "hadoop-common-3.[4-9].*")); newer != nil {
		points = append(points, "/a/b")
	}
	for seed := range uint64(100) {
		sites = append(sites, chooser{rand.New(rand.NewPCG(seed, 1))}.mountedSite(points, targets))
	}
	for i, each := range sites {
		folder := filepath.Join(root, fmt.Sprint(i))
		for name, content := range each.files {
			writeFile(t, folder, name, content)
		}
		writeFile(t, folder, "questions", strings.Join(each.questions, "\n"))
	}
	t.Setenv("FILLED", "from the environment")
	t.Setenv("EMPTY", "")
	t.Setenv("HADOOP_OPTS", "-Dshadowed=from-the-jvm")
	java := exec.CommandContext(t.Context(), "java", "-XX:TieredStopAtLevel=1", os.Getenv("HADOOP_OPTS"), "-cp",
		jars+"/*", "testdata/Oracle.java", root)
	if output, err := java.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}

	compared := 0
	for i, each := range sites {
		folder := filepath.Join(root, fmt.Sprint(i))
		t.Setenv("HADOOP_CONF_DIR", folder)
		answers, err := os.ReadFile(filepath.Join(folder, "answers"))
		if err != nil {
			t.Fatal(err)
		}
		conf, err := Load(SiteFiles(os.Getenv)...)
		for j, want := range strings.Split(string(answers), "\x00") {
			question, got := each.questions[j], fails
			if err == nil {
				got = conf.answer(question)
			}
			// Hadoop fails when a key that refers to itself is asked for. Here it is left unexpanded.
			if want == fails && strings.Contains(got, "${") {
				continue
			}
			compared++
			if got != want {
				t.Errorf("%s: got %q (%v), but Hadoop %q, from\n%v", question, got, err, want, each.files)
			}
		}
	}
	t.Logf("%d answers about %d sites", compared, len(sites))
}

func (c Conf) answer(question string) string {
	switch kind, subject, _ := strings.Cut(question, " "); kind {
	case "value":
		if value, isSet := c[subject]; isSet {
			return value
		}
		return cmp.Or(builtIn[subject], notSet)
	case "namenodes":
		return strings.Join(c.NameNodes(subject), " ")
	case "homes":
		return c.HomesFolder()
	default:
		address, _ := url.Parse(subject) // Hadoop has taken it
		table, err := c.MountTable(address.Scheme, address.Host)
		if err != nil {
			return fails
		}
		if mount, isMounted := table.Find(address.Path); isMounted && mount.Refusal == nil {
			return path.Join(mount.Path, strings.TrimPrefix(address.Path, mount.Point))
		}
		return fails
	}
}

type chooser struct{ *rand.Rand }

func (c chooser) oneOf(choices ...string) string { return choices[c.IntN(len(choices))] }

func (c chooser) some(most int, each func() string) (all []string) {
	for range c.IntN(most + 1) {
		all = append(all, each())
	}
	return all
}

var randomKeys = []string{"a", "b", "c", "d", "a.x", "shadowed", "fs.defaultFS"}

func (c chooser) value() string {
	return strings.Join(c.some(3, func() string {
		if c.IntN(3) == 0 {
			return "${" + c.oneOf(randomKeys...) + "}"
		}
		return c.oneOf("x", "x", "y", " ", "\n", "é", "&amp;", "&#65;", "$", "{", "}", "${", "${}", "${ a}",
			"${missing}", "${a.${b}}", "${fs.default.name}",
			"${user.name}", "${env.FILLED}", "${env.EMPTY}", "${env.UNSET}", "${env.EMPTY:-d}", "${env.EMPTY-d}",
			"${env.UNSET-d}", "${env.UNSET:-${c}}")
	}), "")
}

func (c chooser) property() string {
	name, final := c.oneOf(append([]string{"fs.default.name"}, randomKeys...)...),
		c.oneOf("", "", "", "", "true", "false", "TRUE")
	switch c.IntN(8) {
	case 0:
		return `<property name="` + name + `" value="` + strings.ReplaceAll(c.value(), "\n",
			"") + `" final="` + final + `"/>`
	case 1:
		return "<property><final>" + final + "</final><value><![CDATA[<" + c.value() + "]]><!-- -->z</value><name> " +
			name + "\n</name></property>"
	case 2:
		return "<property><name>" + name + "</name><description>none</description><final>" + final +
			"</final></property>"
	}
	return "<property><name>" + name + "</name><value>" + c.value() + "</value><final>" + final + "</final></property>"
}

func (c chooser) document(includes ...string) string {
	return document(c.some(6, func() string {
		switch c.IntN(10) {
		case 0:
			return `<xi:include href="missing.xml"><xi:fallback>` + c.property() + `</xi:fallback></xi:include>`
		case 1, 2:
			if len(includes) > 0 {
				return `<xi:include href="` + c.oneOf(includes...) + `"/>`
			}
		}
		return c.property()
	})...)
}

func (c chooser) site() site {
	made := site{
		files: map[string]string{
			"more/outer.xml": c.document("inner.xml"), "inner.xml": c.document(), "more/inner.xml": c.document(),
		},
	}
	for _, name := range siteNames {
		made.files[name] = c.document("more/outer.xml", "inner.xml")
	}
	for _, key := range randomKeys {
		made.questions = append(made.questions, "value "+key)
	}
	return made
}

func (c chooser) mountedSite(points []string, targets string) site {
	table := c.oneOf("default", "one", "one.two")
	root, prefix := "viewfs://"+strings.TrimPrefix(table, "default")+"/", mountTablePrefix+table+"."
	properties := []string{prop("fs.defaultFS", root), prop(mountTablePrefix+"other.link./b", targets+"/other")}
	if c.IntN(8) == 0 {
		properties = append(properties, prop(prefix+"linkMergeSlash", targets+"/slash"))
	} else {
		properties = append(properties, prop(prefix+"link./user", targets+"/homes/"))
		for i, point := range points {
			if c.IntN(2) == 0 {
				properties = append(properties, prop(prefix+"link."+point, fmt.Sprint(targets, "/", i)))
			}
		}
		if c.IntN(2) == 0 {
			properties = append(properties, prop(prefix+"linkFallback", targets+"/fallback"))
		}
	}
	if c.IntN(2) == 0 {
		properties = append(properties, prop(prefix+"homedir", "/user/homes"))
	}
	made := site{
		map[string]string{
			"core-site.xml": document(`<xi:include href="table.xml"/>`), "table.xml": document(properties...),
		}, []string{"homes -"},
	}
	for _, folder := range []string{"user", "a", "a/b", "ab", "abc", "b", "b/c", "b/c/d/e", "b/c.d"} {
		made.questions = append(made.questions, "target "+root+folder+"/leaf")
	}
	made.questions = append(made.questions, "target viewfs:///user/leaf", "target viewfs://other/b/leaf",
		"target viewfs://unknown/b/leaf")
	return made
}

// overloadedSite has a mount table behind hdfs://. Its links are local, so no NameNode is asked.
func overloadedSite(targets string) site {
	table := mountTablePrefix + "localhost."
	core := document(prop("fs.defaultFS", "hdfs://localhost"),
		prop("fs.hdfs.impl", "org.apache.hadoop.fs.viewfs.ViewFileSystemOverloadScheme"),
		prop(table+"link./a", targets+"/overloaded"), prop(table+"link./user", targets+"/homes"),
		prop(table+"homedir", "/user/homes"))
	questions := []string{
		"homes -", "target hdfs://localhost/a/leaf", "target hdfs://localhost:8020/a/leaf", "target hdfs:///a/leaf",
		"target hdfs:///b/leaf",
	}
	return site{map[string]string{"core-site.xml": core}, questions}
}

func oddSites() (sites []site) {
	for _, content := range []string{
		"<?xml version='1.0' encoding='ISO-8859-1'?>" + document(prop("a", "\xe9")),
		"\xef\xbb\xbf<?xml version=\"1.1\"?><?xml-stylesheet href='x.xsl'?>" + document(prop("a", "1")),
		`<!DOCTYPE configuration [<!ENTITY word "one">]>` + document(prop("a", "&word;")),
		document(document(prop("a", "nested"))),
		document(`<xi:include href="missing.xml"/>`, prop("a", "1")),
		document(`<xi:include href="missing.xml"><xi:fallback/></xi:include>`, prop("a", "1")),
		document(prop("a", "1"), "<property>"),
		document(prop("a", "1\r\n2")),
	} {
		sites = append(sites, site{map[string]string{"core-site.xml": content}, []string{"value a"}})
	}
	for old, current := range currentNames {
		files := map[string]string{
			"core-site.xml": document(prop(current, "1")), "hdfs-site.xml": document(prop(old, "2")),
		}
		sites = append(sites, site{files, []string{"value " + current}})
	}
	services := document(prop("dfs.nameservices", "pair, lone"), prop("dfs.ha.namenodes.pair", " b ,a,"),
		prop("host", "127.0.0.1"),
		prop("dfs.namenode.rpc-address.pair.a", "${host}:1"), prop("dfs.namenode.rpc-address.pair.b", " localhost:2\n"),
		prop("dfs.namenode.rpc-address.lone", "hdfs://localhost:3"))
	return append(sites, site{
		map[string]string{"hdfs-site.xml": services}, []string{"namenodes pair", "namenodes lone"},
	})
}
