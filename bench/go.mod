module github.com/weir/weir/bench

go 1.26

require github.com/weir/weir v0.0.0

replace github.com/weir/weir => ../
