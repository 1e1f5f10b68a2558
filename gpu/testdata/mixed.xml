<?xml version="1.0" ?>
<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">
<nvidia_smi_log>
	<gpu id="00000000:01:00.0">
		<product_name>A Card With A Long Name</product_name>
		<mig_mode><current_mig>Disabled</current_mig><pending_mig>Enabled</pending_mig></mig_mode>
		<mig_devices>None</mig_devices>
		<uuid>GPU-aaaa</uuid>
		<fb_memory_usage><total>16384 MiB</total><used>300 MiB</used></fb_memory_usage>
		<bar1_memory_usage><total>256 MiB</total><used>2 MiB</used></bar1_memory_usage>
		<utilization><gpu_util>41 %</gpu_util><memory_util>7 %</memory_util></utilization>
		<processes>
			<process_info><pid>10</pid><type>G</type></process_info>
			<process_info><pid>11</pid><type>C+G</type></process_info>
		</processes>
	</gpu>
	<gpu id="00000000:02:00.0">
		<product_name>Unknown Error</product_name>
		<uuid>GPU is lost</uuid>
	</gpu>
	<gpu id="00000000:03:00.0">
		<product_name>Divided</product_name>
		<mig_mode><current_mig>Enabled</current_mig></mig_mode>
		<mig_devices>
			<mig_device>
				<index>0</index>
				<gpu_instance_id>2</gpu_instance_id>
				<compute_instance_id>0</compute_instance_id>
				<fb_memory_usage><total>20000 MiB</total><used>10 MiB</used></fb_memory_usage>
			</mig_device>
			<mig_device>
				<index>1</index>
				<gpu_instance_id>9</gpu_instance_id>
				<compute_instance_id>0</compute_instance_id>
				<fb_memory_usage><total>5000 MiB</total><used>4000 MiB</used></fb_memory_usage>
			</mig_device>
		</mig_devices>
		<uuid>GPU-bbbb</uuid>
		<fb_memory_usage><total>Insufficient Permissions</total><used>N/A</used></fb_memory_usage>
		<utilization><gpu_util>N/A</gpu_util></utilization>
		<processes>
			<process_info>
				<gpu_instance_id>9</gpu_instance_id>
				<compute_instance_id>0</compute_instance_id>
				<pid>12</pid>
				<type>C</type>
			</process_info>
		</processes>
	</gpu>
	<gpu id="00000000:04:00.0">
		<product_name>Reticent</product_name>
		<uuid>GPU-cccc</uuid>
		<fb_memory_usage><total>N/A</total><used>-1 MiB</used></fb_memory_usage>
		<utilization><gpu_util>NaN %</gpu_util></utilization>
	</gpu>
</nvidia_smi_log>
