// A Go program that runs the Lua script named by its argument, while it collects garbage.
//
// One goroutine spins without calls, so each collection must stop it with SIGURG. The script gets
// spin_in_go(ms), which calls back into Go, and collections(), which counts those that have ended.
package main

/*
#cgo LDFLAGS: -llua5.4
#include <lauxlib.h>
#include <lualib.h>

extern int spinInGo(lua_State *L);
extern int countCollections(lua_State *L);

static inline const char *run_script(const char *path) {
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  lua_register(L, "spin_in_go", spinInGo);
  lua_register(L, "collections", countCollections);
  return luaL_dofile(L, path) ? lua_tostring(L, -1) : NULL;
}
*/
import "C"

import (
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

var collections atomic.Int64

// It runs on a goroutine's stack, which has no room for a signal handler.
//
//export spinInGo
func spinInGo(L *C.lua_State) C.int {
	duration := time.Duration(C.lua_tointegerx(L, 1, nil)) * time.Millisecond
	for start := time.Now(); time.Since(start) < duration; {
	}
	return 0
}

//export countCollections
func countCollections(L *C.lua_State) C.int {
	C.lua_pushinteger(L, C.lua_Integer(collections.Load()))
	return 1
}

func main() {
	runtime.LockOSThread()
	runtime.GOMAXPROCS(4)
	go func() {
		for {
		}
	}()

	var isDone atomic.Bool
	var collectors sync.WaitGroup
	for i := 0; i < 2; i++ {
		collectors.Add(1)
		go func() {
			defer collectors.Done()
			for !isDone.Load() {
				runtime.GC()
				collections.Add(1)
			}
		}()
	}

	if message := C.run_script(C.CString(os.Args[1])); message != nil {
		fmt.Fprintln(os.Stderr, C.GoString(message))
		os.Exit(1)
	}
	isDone.Store(true)
	collectors.Wait()
	fmt.Println("all collections ended")
}
