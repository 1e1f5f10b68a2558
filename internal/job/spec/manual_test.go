package spec

import (
	goflag "flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var rewrite = goflag.Bool("rewrite", false, "rewrite the tables of docs/reference/configuration.md")

func sentence(help string) string { return strings.ToUpper(help[:1]) + help[1:] + "." }

func flagTable() string {
	table := "| Flag | Meaning |\n|---|---|\n"
	for _, each := range new(Flags).table() {
		table += fmt.Sprintf("| `%s` | %s |\n",
			strings.TrimSpace("--"+each.name+" "+each.argument), sentence(each.help))
	}
	return table
}

func settingTables() string {
	var tables []string
	for _, section := range new(draft).table(&typeDraft{}, &groupDraft{}) {
		table := "### " + section.title + "\n\n| Key | Default | Meaning |\n|---|---|---|\n"
		if section.settings[0].set == nil {
			table = "### " + section.title + "\n\n| Key | Why |\n|---|---|\n"
		}
		for _, each := range section.settings {
			switch {
			case each.set == nil:
				table += fmt.Sprintf("| `%s` | %s |\n",
					each.key, strings.Replace(sentence(each.help), "Yarn.", "yarn.", 1))
			case each.defaultValue == "":
				table += fmt.Sprintf("| `%s` | | %s |\n", each.key, each.help)
			default:
				table += fmt.Sprintf("| `%s` | `%s` | %s |\n", each.key, each.defaultValue, each.help)
			}
		}
		tables = append(tables, table)
	}
	return strings.Join(tables, "\n")
}

func TestTheManualIsMadeFromTheTables(t *testing.T) {
	const name = "../../../docs/reference/configuration.md"
	manual, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	want := string(manual)
	for marker, table := range map[string]string{"flags": flagTable(), "settings": settingTables()} {
		between := regexp.MustCompile(`(?s)<!-- ` + marker + ` -->\n.*<!-- end of ` + marker + ` -->`)
		if !between.MatchString(want) {
			t.Fatalf("the manual has no place for the %s", marker)
		}
		want = between.ReplaceAllLiteralString(want, "<!-- "+marker+" -->\n"+table+"<!-- end of "+marker+" -->")
	}
	if *rewrite {
		if err := os.WriteFile(name, []byte(want), 0o600); err != nil {
			t.Fatal(err)
		}
	} else if diff := cmp.Diff(want, string(manual)); diff != "" {
		t.Errorf("run this test with -rewrite:\n%s", diff)
	}
}
