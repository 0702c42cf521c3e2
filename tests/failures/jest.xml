<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="jest tests" tests="3" failures="1" errors="0" time="0.944">
  <testsuite name="flux" errors="0" failures="1" skipped="1" timestamp="2026-12-26T07:31:35" time="0.827" tests="3">
    <testcase classname="flux is symmetric" name="flux is symmetric" time="0.002">
    </testcase>
    <testcase classname="flux is conserved" name="flux is conserved" time="0.006">
      <failure>Error: expect(received).toBe(expected) // Object.is equality

Expected: 7
Received: 6
    at Object.toBe (/home/ci/app/flux.test.js:3:42)
    at Promise.then.completed (/home/ci/app/node_modules/jest-circus/build/utils.js:298:28)
    at new Promise (&lt;anonymous&gt;)
    at callAsyncCircusFn (/home/ci/app/node_modules/jest-circus/build/utils.js:231:10)
    at _callCircusTest (/home/ci/app/node_modules/jest-circus/build/run.js:316:40)
    at _runTest (/home/ci/app/node_modules/jest-circus/build/run.js:252:3)
    at _runTestsForDescribeBlock (/home/ci/app/node_modules/jest-circus/build/run.js:126:9)
    at _runTestsForDescribeBlock (/home/ci/app/node_modules/jest-circus/build/run.js:121:9)
    at run (/home/ci/app/node_modules/jest-circus/build/run.js:71:3)
    at runAndTransformResultsToJestFormat (/home/ci/app/node_modules/jest-circus/build/legacy-code-todo-rewrite/jestAdapterInit.js:122:21)
    at jestAdapter (/home/ci/app/node_modules/jest-circus/build/legacy-code-todo-rewrite/jestAdapter.js:79:19)
    at runTestInternal (/home/ci/app/node_modules/jest-runner/build/runTest.js:367:16)
    at runTest (/home/ci/app/node_modules/jest-runner/build/runTest.js:444:34)</failure>
    </testcase>
    <testcase classname="flux is slow" name="flux is slow" time="0">
      <skipped/>
    </testcase>
  </testsuite>
</testsuites>