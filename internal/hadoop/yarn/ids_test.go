package yarn

import (
	"encoding/json"
	"testing"
)

func TestContainerIDs(t *testing.T) {
	for text, want := range map[string]ContainerID{
		"container_1700000000000_0001_01_000001":        {someApplication, 1, 1},
		"container_e17_1700000000000_12345_103_1234567": {ApplicationID{1700000000000, 12345}, 103, 17<<40 | 1234567},
	} {
		if got, err := ParseContainerID(text); got != want || err != nil {
			t.Errorf("ParseContainerID(%q) = %#v, %v; want %#v", text, got, err, want)
		}
		if got := want.String(); got != text {
			t.Errorf("got %s, want %s", got, text)
		}
	}
}

func TestMalformedIDs(t *testing.T) {
	for _, text := range []string{
		"", "application_1", "application_1_2_3", "application_1_-2", "application_1_4294967297", "job_1_2",
	} {
		_, err := ParseApplicationID(text)
		wantError(t, err, "is not an application id")
	}
	for _, text := range []string{
		"", "container_1_2_3", "container_e_1_2_3_4", "container_1_2_3_1099511627776", "container_e16777216_1_2_3_4",
	} {
		_, err := ParseContainerID(text)
		wantError(t, err, "is not a container id")
	}
}

func TestIDsAreStringsInJSON(t *testing.T) {
	const text = `{"container_1700000000000_0001_02_000003":"application_1700000000000_0001"}`
	var decoded map[ContainerID]ApplicationID
	if err := json.Unmarshal([]byte(text), &decoded); err != nil ||
		decoded[ContainerID{someApplication, 2, 3}] != someApplication {
		t.Fatalf("got %v, %v", decoded, err)
	}
	if encoded, err := json.Marshal(decoded); string(encoded) != text || err != nil {
		t.Errorf("got %s, %v; want %s", encoded, err, text)
	}
}
