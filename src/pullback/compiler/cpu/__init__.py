"""The CPU back end: loop IR to LLVM, and the runtime that runs it."""
