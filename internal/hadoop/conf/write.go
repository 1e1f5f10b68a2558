package conf

import (
	"bytes"
	"encoding/xml"
	"maps"
	"slices"
)

// XML returns a configuration file that holds these keys.
func (c Conf) XML() []byte {
	file := bytes.NewBufferString(xml.Header + "<configuration>\n")
	for _, name := range slices.Sorted(maps.Keys(c)) {
		file.WriteString("  <property><name>")
		_ = xml.EscapeText(file, []byte(name)) // a buffer cannot fail
		file.WriteString("</name><value>")
		_ = xml.EscapeText(file, []byte(c[name]))
		file.WriteString("</value></property>\n")
	}
	file.WriteString("</configuration>\n")
	return file.Bytes()
}
