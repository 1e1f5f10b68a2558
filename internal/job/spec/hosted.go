package spec

import (
	"cmp"
	"slices"
)

const inMasterKey = "treadle.ps.in-am"

// hostServers moves the parameter servers into the master's container, unless they have settings
// that only a container of their own could meet.
func (d *draft) hostServers() error {
	if !d.serversInMaster {
		return nil
	}
	at := slices.IndexFunc(d.Types, func(t TaskType) bool { return t.Name == ParameterServer })
	if at < 0 {
		d.warnf("%s has no effect here: the job has no ps tasks", inMasterKey)
		return nil
	}
	servers := &d.Types[at]
	const refusal = "with " + inMasterKey + " the ps tasks run in the application master's container, "
	switch {
	case servers.Resources.GPUs > 0:
		return Usagef(refusal + "which has no GPU; set tony.ps.gpus=0, or give them containers of their own")
	case d.isSet("tony.ps.node-label") && servers.Label != cmp.Or(d.MasterLabel, d.Label):
		return Usagef(refusal + "so tony.ps.node-label cannot be met; set tony.am.node-label instead")
	case d.isSet("tony.ps.placement-spec") || d.isSet("tony.ps.allocation-tags"):
		return Usagef(refusal +
			"which has neither constraints nor tags; remove tony.ps.placement-spec and tony.ps.allocation-tags")
	case servers.Image != d.MasterImage:
		return Usagef(refusal+
			"whose Docker image is %s and not their %s; set tony.docker.am.image and tony.docker.ps.image alike",
			cmp.Or(d.MasterImage, "none"), cmp.Or(servers.Image, "none"))
	}
	// Servers that outgrow the container would otherwise have the gang start again without end.
	d.FailureWindow = 0
	servers.InMaster = true
	servers.Label = ""
	servers.Placement = ""
	servers.Tags = nil
	servers.Image = ""
	return nil
}

// Hosted is the type whose tasks run in the master's container. Without one, its name is empty.
func (s *Spec) Hosted() TaskType {
	if servers := s.Type(ParameterServer); servers.InMaster {
		return servers
	}
	return TaskType{}
}

// MasterContainer has room for the master and the tasks that it hosts.
func (s *Spec) MasterContainer() Resources {
	size, hosted := s.Master, s.Hosted()
	size.MemoryMB += int64(hosted.Instances) * hosted.Resources.MemoryMB
	size.VCores += hosted.Instances * hosted.Resources.VCores
	return size
}
