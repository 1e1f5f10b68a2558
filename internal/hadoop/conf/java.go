package conf

import (
	"encoding/hex"
	"os"
	"os/user"
	"path/filepath"
	"strings"
)

// javaFolderVariable names a folder in which the jar leaves what only its JVM knows.
const javaFolderVariable = "TREADLE_JAVA_DIR"

// systemProperties are the JVM's under the jar. Otherwise they are those that Hadoop's scripts would
// have given it, as far as the environment tells.
func systemProperties() map[string]string {
	all := map[string]string{"user.name": os.Getenv("USER"), "user.home": os.Getenv("HOME"), "java.io.tmpdir": "/tmp"}
	if current, err := user.Current(); err == nil {
		all["user.name"] = current.Username
	}
	var pairs []string
	for option := range strings.FieldsSeq(os.Getenv("HADOOP_OPTS") + " " + os.Getenv("HADOOP_CLIENT_OPTS")) {
		if pair, ok := strings.CutPrefix(option, "-D"); ok {
			pairs = append(pairs, pair)
		}
	}
	if folder := os.Getenv(javaFolderVariable); folder != "" {
		if content, err := os.ReadFile(filepath.Join(folder, "properties")); err == nil {
			pairs = strings.Split(string(content), "\x00")
		}
	}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		all[name] = value
	}
	return all
}

// includePlaces says where to look for an included file. Hadoop asks the classpath, and then looks
// beside the outermost file, even for what an included one includes.
func includePlaces(href, outermost string) (places []string) {
	if filepath.IsAbs(href) {
		return []string{href}
	}
	if folder := os.Getenv(javaFolderVariable); folder != "" {
		link := filepath.Join(folder, "included", hex.EncodeToString([]byte(href)))
		if found, err := filepath.EvalSymlinks(link); err == nil {
			places = append(places, found)
		}
	}
	if folder := os.Getenv("HADOOP_CONF_DIR"); folder != "" {
		places = append(places, filepath.Join(folder, href))
	}
	return append(places, filepath.Join(filepath.Dir(outermost), href))
}
