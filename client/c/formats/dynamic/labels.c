#include "formats/dynamic/labels.h"

#include "core/text.h"

bool shmprof_is_identifier(const char *text, size_t length) {
    for (size_t i = 0; i < length; i++) {
        bool is_letter = (text[i] | 0x20) >= 'a' && (text[i] | 0x20) <= 'z';
        if (!is_letter && text[i] != '_' && !(i && text[i] >= '0' && text[i] <= '9'))
            return false;
    }
    return length;
}

static int compare(const char *a, const char *b) {
    for (; *a && *a == *b; a++)
        b++;
    return *a - *b;
}

/* Copies up to `end` or the end of the text, and returns the copy. */
static const char *take(struct shmprof_labels *labels, const char **text, char end) {
    const char *copy = labels->text + labels->size;
    for (; **text && **text != end; ++*text) {
        *text += end == ',' && **text == '\\' && (*text)[1];
        labels->text[labels->size++] = **text;
    }
    labels->text[labels->size++] = '\0';
    return copy;
}

static bool insert(struct shmprof_labels *labels, const char *key) {
    if (labels->count == SHMPROF_MAX_METRIC_LABELS)
        return false;
    size_t at = labels->count++;
    for (; at && compare(labels->keys[at - 1], key) > 0; at--)
        labels->keys[at] = labels->keys[at - 1];
    labels->keys[at] = key;
    return !at || compare(labels->keys[at - 1], key);
}

/* The copy is never longer than the text and its NUL. */
bool shmprof_labels_parse(struct shmprof_labels *labels, const char *text, const char *reserved) {
    labels->size = labels->count = 0;
    if (shmprof_length(text) >= sizeof labels->text)
        return false;
    while (*text) {
        const char *key = take(labels, &text, '=');
        if (*text++ != '=' || !shmprof_is_identifier(key, shmprof_length(key)) ||
            same_bytes(key, "__", 2) || (reserved && shmprof_equal(key, reserved)) ||
            !insert(labels, key))
            return false;
        take(labels, &text, ',');
        text += *text == ',';
    }
    return true;
}

void shmprof_labels_pack(const struct shmprof_labels *labels, struct shmprof_packer *packer) {
    shmprof_pack_bytes_head(packer, labels->size);
    for (size_t i = 0; i < labels->count; i++) {
        size_t size = shmprof_length(labels->keys[i]) + 1;
        size += shmprof_length(labels->keys[i] + size) + 1;
        shmprof_pack_raw(packer, labels->keys[i], size);
    }
}
