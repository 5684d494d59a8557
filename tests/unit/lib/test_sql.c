#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/sql.h"
#include "lib/text.h"
#include "tests/unit/unit.h"

static const char *const migrations[] = {
    "CREATE TABLE notes (text TEXT)",
    "ALTER TABLE notes ADD COLUMN stars INTEGER DEFAULT 5",
};

static void note_add(struct sql *sql, const char *text)
{
    struct error err = { 0 };
    assert_int_equal(sql_run(sql, "INSERT INTO notes (text) VALUES (?)", SQL_ARGS(SQL_TEXT(text)), &err), 0);
}

static void data_outlives_an_upgrade_and_refuses_a_downgrade(void **state)
{
    (void)state;
    char directory[] = "/tmp/berth-sql-XXXXXX";
    char path[64];
    assert_non_null(mkdtemp(directory));
    text_format(path, sizeof(path), "%s/notes.db", directory);
    struct error err = { 0 };
    struct sql *sql = NULL;

    assert_int_equal(sql_open(path, migrations, 1, &sql, &err), 0);
    note_add(sql, "'); DROP TABLE notes; --");
    {
        CLEANUP(sql_rollbackp) struct sql *transaction = NULL;
        assert_int_equal(sql_begin(sql, &transaction, &err), 0);
        note_add(sql, "never committed");
    }
    sql_freep(&sql);

    assert_int_equal(sql_open(path, migrations, 2, &sql, &err), 0);
    {
        CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
        assert_int_equal(sql_query(sql, "SELECT text, stars FROM notes", NULL, &rows, &err), 0);
        assert_int_equal(sql_next(rows, &err), 1);
        assert_string_equal(sql_column_text(rows, 0), "'); DROP TABLE notes; --");
        assert_int_equal(sqlite3_column_int(rows, 1), 5);
        assert_int_equal(sql_next(rows, &err), 0);
    }
    sql_freep(&sql);

    assert_int_equal(sql_open(path, migrations, 1, &sql, &err), -EPROTO);
    assert_contains(err.message, "from a newer release");
    assert_int_equal(fs_remove_tree(directory), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(data_outlives_an_upgrade_and_refuses_a_downgrade) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
