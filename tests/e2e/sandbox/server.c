// A stdio server whose one tool does something with files, and gives the outcome or the number of the error.
//
// The tool's `code` is a verb and its operands, with `|` between them. It is in C because each verb is then one system
// call: Rust's standard library cannot truncate a file by name, which is a right of its own.

#define _GNU_SOURCE
#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define IS(name) (strcmp(verb, name) == 0)

// Leaves out what JSON would have to escape.
static void say(const char *text, ssize_t length) {
    for (ssize_t at = 0; at < length; at++)
        if (isprint((unsigned char)text[at]) && !strchr("\"\\", text[at])) putchar(text[at]);
}

static int read_file(const char *path) {
    char text[256];
    int file = open(path, O_RDONLY);
    ssize_t length = file < 0 ? -1 : read(file, text, sizeof text);
    say(text, length);
    return length < 0 ? -1 : close(file);
}

static int write_file(const char *path) {
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    return file < 0 || write(file, "written", 7) < 0 ? -1 : close(file);
}

static int list(const char *path) {
    DIR *folder = opendir(path);
    if (!folder) return -1;
    for (struct dirent *entry; (entry = readdir(folder));) printf("%s ", entry->d_name);
    return closedir(folder);
}

// Negative for a failure.
static int evaluate(char *code) {
    const char *verb = strsep(&code, "|"), *first = strsep(&code, "|"), *second = code;
    if (IS("pid")) return printf("%d", getpid());
    if (IS("env")) return printf("%s", getenv(first));
    if (IS("read")) return read_file(first);
    if (IS("write")) return write_file(first);
    if (IS("list")) return list(first);
    if (IS("open")) return open(first, O_RDONLY);
    if (IS("truncate")) return truncate(first, 0);
    if (IS("remove")) return unlink(first);
    if (IS("mkdir")) return mkdir(first, 0700);
    if (IS("rename")) return rename(first, second);
    if (IS("link")) return link(first, second);
    if (IS("symlink")) return symlink(first, second);
    abort();
}

int main(void) {
    char *line = NULL, id[64];
    for (size_t room = 0; getline(&line, &room, stdin) > 0; fflush(stdout)) {
        char *at = strstr(line, "\"id\":"), *code = strstr(line, "\"code\":\"");
        if (!at || sscanf(at, "\"id\":%63[^,}]", id) != 1) continue;
        printf("{\"jsonrpc\":\"2.0\",\"id\":%s,\"result\":{", id);
        if (strstr(line, "\"initialize\"")) {
            printf("\"protocolVersion\":\"2025-06-18\",\"capabilities\":{\"tools\":{}},");
            printf("\"serverInfo\":{\"name\":\"files\",\"version\":\"1\"}");
        } else if (strstr(line, "\"tools/list\"")) {
            printf("\"tools\":[{\"name\":\"evaluate\",\"inputSchema\":{\"type\":\"object\"}}]");
        } else if (code) {
            code += strlen("\"code\":\"");
            printf("\"content\":[{\"type\":\"text\",\"text\":\"");
            if (evaluate(strsep(&code, "\"")) < 0) printf("errno %d", errno);
            printf("\"}]");
        }
        puts("}}");
    }
    return 0;
}
