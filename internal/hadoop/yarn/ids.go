package yarn

import (
	"fmt"
	"regexp"
	"strconv"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

// The bits of a container's serial above these count the ResourceManager's restarts.
const containerSequenceBits = 40

var (
	applicationIDPattern = regexp.MustCompile(`^application_(\d+)_(\d+)$`)
	containerIDPattern   = regexp.MustCompile(`^container_(?:e(\d+)_)?(\d+_\d+)_(\d+)_(\d+)$`)
)

// ApplicationID identifies an application. As text it is application_1700000000000_0001.
type ApplicationID struct {
	ClusterTimestamp int64
	Sequence         int32
}

// ParseApplicationID is the inverse of [ApplicationID.String].
func ParseApplicationID(text string) (ApplicationID, error) {
	if match := applicationIDPattern.FindStringSubmatch(text); match != nil {
		timestamp, timestampErr := strconv.ParseInt(match[1], 10, 64)
		sequence, sequenceErr := strconv.ParseInt(match[2], 10, 32)
		if timestampErr == nil && sequenceErr == nil {
			return ApplicationID{timestamp, int32(sequence)}, nil
		}
	}
	return ApplicationID{}, fmt.Errorf("%q is not an application id such as application_1700000000000_0001", text)
}

func (id ApplicationID) String() string {
	return fmt.Sprintf("application_%d_%04d", id.ClusterTimestamp, id.Sequence)
}

// MarshalText implements [encoding.TextMarshaler].
func (id ApplicationID) MarshalText() ([]byte, error) {
	return []byte(id.String()), nil
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (id *ApplicationID) UnmarshalText(text []byte) (err error) {
	*id, err = ParseApplicationID(string(text))
	return err
}

func (id ApplicationID) toWire() *wire.ApplicationId {
	return &wire.ApplicationId{ClusterTimestamp: &id.ClusterTimestamp, Sequence: &id.Sequence}
}

func applicationIDFromWire(id *wire.ApplicationId) ApplicationID {
	return ApplicationID{id.GetClusterTimestamp(), id.GetSequence()}
}

// ContainerID identifies a container, which finds its own in the variable CONTAINER_ID. As text it
// is container_1700000000000_0001_01_000001, or container_e05_… after five restarts of the
// ResourceManager.
type ContainerID struct {
	Application ApplicationID
	Attempt     int // of the application master that was granted the container, from 1
	Serial      int64
}

// ParseContainerID is the inverse of [ContainerID.String].
func ParseContainerID(text string) (ContainerID, error) {
	if match := containerIDPattern.FindStringSubmatch(text); match != nil {
		epoch, epochErr := strconv.ParseUint("0"+match[1], 10, 64-containerSequenceBits)
		application, applicationErr := ParseApplicationID("application_" + match[2])
		attempt, attemptErr := strconv.ParseInt(match[3], 10, 32)
		sequence, sequenceErr := strconv.ParseUint(match[4], 10, containerSequenceBits)
		if epochErr == nil && applicationErr == nil && attemptErr == nil && sequenceErr == nil {
			return ContainerID{application, int(attempt), int64(epoch<<containerSequenceBits | sequence)}, nil
		}
	}
	return ContainerID{}, fmt.Errorf("%q is not a container id such as container_1700000000000_0001_01_000001", text)
}

func (id ContainerID) String() string {
	prefix := "container"
	if epoch := uint64(id.Serial) >> containerSequenceBits; epoch > 0 {
		prefix = fmt.Sprintf("container_e%02d", epoch)
	}
	sequence := id.Serial & (1<<containerSequenceBits - 1)
	return fmt.Sprintf("%s_%d_%04d_%02d_%06d",
		prefix, id.Application.ClusterTimestamp, id.Application.Sequence, id.Attempt, sequence)
}

// MarshalText implements [encoding.TextMarshaler].
func (id ContainerID) MarshalText() ([]byte, error) {
	return []byte(id.String()), nil
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (id *ContainerID) UnmarshalText(text []byte) (err error) {
	*id, err = ParseContainerID(string(text))
	return err
}

func (id ContainerID) toWire() *wire.ContainerId {
	attempt := &wire.AttemptId{Application: id.Application.toWire(), Number: new(int32(id.Attempt))}
	return &wire.ContainerId{Attempt: attempt, Serial: &id.Serial}
}

func containerIDFromWire(id *wire.ContainerId) ContainerID {
	attempt := id.GetAttempt()
	return ContainerID{applicationIDFromWire(attempt.GetApplication()), int(attempt.GetNumber()), id.GetSerial()}
}
