module shmprof/client

go 1.22
