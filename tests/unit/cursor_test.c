/* The bounds-checked reader and writer. */
#include "literals.h"
#include "suite.h"

#include "dtlsvpn/base/cursor.h"

static const uint8_t wire[] = {0xfe, 1, 2, 3, 4, 5, 6, 0, 2, 'h', 'i', 4, 192, 0, 2, 1, 24};

START_TEST(fields_are_written_big_endian)
{
    uint8_t memory[sizeof wire];
    struct writer writer = writer_of(memory, sizeof memory);
    struct prefix prefix = prefix_from("192.0.2.1/24");
    write_number(&writer, 0x1fe, 1);
    write_number(&writer, 0x010203040506, 6);
    write_vector(&writer, (struct bytes){(const uint8_t *)"hi", 2}, 2);
    write_prefix(&writer, &prefix);
    ck_assert(!writer.failed);
    ck_assert_uint_eq(writer_bytes(&writer).size, sizeof wire);
    ck_assert_mem_eq(memory, wire, sizeof wire);
}
END_TEST

START_TEST(fields_are_read_big_endian)
{
    struct reader reader = reader_of((struct bytes){wire, sizeof wire});
    ck_assert_uint_eq(read_u8(&reader), 0xfe);
    ck_assert_uint_eq(read_u16(&reader), 0x0102);
    ck_assert_uint_eq(read_u32(&reader), 0x03040506);
    ck_assert_mem_eq(read_vector(&reader, 2).data, "hi", 2);
    ck_assert(!reader_done(&reader));
    struct prefix prefix = read_prefix(&reader);
    expect_text(prefix_text(&prefix), "192.0.2.1/24");
    ck_assert(reader_done(&reader));
}
END_TEST

START_TEST(a_reader_that_overruns_gives_zeros_from_then_on)
{
    struct reader reader = reader_of((struct bytes){wire, sizeof wire});
    ck_assert_uint_eq(read_vector(&reader, (size_t)_i).size, 0);
    ck_assert_uint_eq(read_u8(&reader), 0);
    uint16_t copy = 0xffff;
    read_copy(&reader, &copy, sizeof copy);
    ck_assert_uint_eq(copy, 0);
    ck_assert(!reader_done(&reader));
}
END_TEST

START_TEST(a_writer_that_overruns_writes_nothing_from_then_on)
{
    uint8_t memory[4] = {0};
    struct writer writer = writer_of(memory, 3);
    write_number(&writer, 0x0102, 2);
    write_number(&writer, 0x0304, 2);
    write_number(&writer, 5, 1);
    ck_assert(writer.failed);
    ck_assert_mem_eq(memory, "\1\2\0\0", sizeof memory);
}
END_TEST

START_TEST(a_vector_too_long_for_its_length_field_fails)
{
    uint8_t content[256] = {0};
    uint8_t memory[1024];
    struct writer writer = writer_of(memory, sizeof memory);
    write_vector(&writer, (struct bytes){content, 255}, 1);
    ck_assert(!writer.failed);
    write_vector(&writer, (struct bytes){content, 256}, 1);
    ck_assert(writer.failed);
}
END_TEST

START_TEST(an_impossible_prefix_fails_the_reader)
{
    const uint8_t prefixes[][6] = {
        {5, 192, 0, 2, 1, 24}, {4, 192, 0, 2, 1, 33}, {6, 1, 2, 3, 4, 5}};
    struct reader reader = reader_of((struct bytes){prefixes[_i], sizeof prefixes[_i]});
    read_prefix(&reader);
    ck_assert(reader.failed);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, fields_are_written_big_endian);
    tcase_add_test(tests, fields_are_read_big_endian);
    tcase_add_loop_test(tests, a_reader_that_overruns_gives_zeros_from_then_on, 1, 9);
    tcase_add_test(tests, a_writer_that_overruns_writes_nothing_from_then_on);
    tcase_add_test(tests, a_vector_too_long_for_its_length_field_fails);
    tcase_add_loop_test(tests, an_impossible_prefix_fails_the_reader, 0, 3);
}
