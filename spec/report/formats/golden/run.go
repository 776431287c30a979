goos: linux
Unit lua.instructions/op assume=exact
BenchmarkDecode/target=cjson-1	512	8123.4 ns/op
BenchmarkDecode/target=dkjson-1	512	96668 ns/op
--- FAIL: Benchmark日本語-1
    spec.lua:12: boom
