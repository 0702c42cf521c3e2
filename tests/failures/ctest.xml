<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="(empty)"
	tests="10"
	failures="5"
	disabled="1"
	skipped="3"
	hostname=""
	time="1"
	timestamp="2026-12-26T07:24:46"
	>
	<testcase name="halo" classname="halo" time="0.00604433" status="run">
		<system-out></system-out>
	</testcase>
	<testcase name="ring" classname="ring" time="0.00730038" status="fail">
		<failure message=""/>
		<system-out>starting
rank 1 got 6
</system-out>
	</testcase>
	<testcase name="hangs" classname="hangs" time="1.03237" status="fail">
		<failure message=""/>
		<system-out></system-out>
	</testcase>
	<testcase name="unbuilt" classname="unbuilt" time="0" status="notrun">
		<skipped message="Unable to find executable"/>
		<system-out>Unable to find executable: no-such-program</system-out>
	</testcase>
	<testcase name="crashes" classname="crashes" time="0.00905941" status="fail">
		<failure message=""/>
		<system-out></system-out>
	</testcase>
	<testcase name="off" classname="off" time="0" status="disabled">
		<system-out>Disabled</system-out>
	</testcase>
	<testcase name="skips" classname="skips" time="0.00224762" status="notrun">
		<skipped message="SKIP_RETURN_CODE=4"/>
		<system-out></system-out>
	</testcase>
	<testcase name="mesh" classname="mesh" time="0.0100164" status="fail">
		<failure message=""/>
		<system-out></system-out>
	</testcase>
	<testcase name="refine" classname="refine" time="0" status="notrun">
		<skipped message="Fixture dependency failed"/>
		<system-out>Failed test dependencies: mesh</system-out>
	</testcase>
	<testcase name="golden" classname="golden" time="0.00386783" status="fail">
		<failure message="Required regular expression not found. Regex=[converged
]"/>
		<system-out>residual 0.3
</system-out>
	</testcase>
</testsuite>
