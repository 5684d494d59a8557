#include "services/gateway/proxy/question.h"

#include "lib/cleanup.h"
#include "lib/text.h"

/* Short, so that a change of policy is soon seen by programs that cache. */
#define LIFE_SECONDS 5
/* With the longest name, this many fit in 512 bytes. */
#define ADDRESSES_MAX 12

static void packet_freep(ldns_pkt **packet)
{
    ldns_pkt_free(TAKE(*packet));
}

int question_read(struct span bytes, struct question *out)
{
    CLEANUP(packet_freep) ldns_pkt *packet = NULL;
    if (ldns_wire2pkt(&packet, bytes.data, bytes.size) != LDNS_STATUS_OK || ldns_pkt_qr(packet) ||
        ldns_pkt_get_opcode(packet) != LDNS_PACKET_QUERY || ldns_rr_list_rr_count(ldns_pkt_question(packet)) != 1)
        return -EBADMSG;
    const ldns_rr *asked = ldns_rr_list_rr(ldns_pkt_question(packet), 0);
    CLEANUP(freep) char *name = ldns_rdf2str(ldns_rr_owner(asked));
    CLEANUP(freep) char *type = ldns_rr_type2str(ldns_rr_get_type(asked));
    if (!name || !type)
        return -EBADMSG;

    /* ldns writes a dot or an odd byte within a label with a backslash, which no host name has. */
    out->is_host_name = host_name_normalize(name, strlen(name), out->name) == 0;
    if (!out->is_host_name)
        text_copy(out->name, sizeof(out->name), name);
    text_copy(out->type, sizeof(out->type), type);
    out->wants_address = ldns_rr_get_type(asked) == LDNS_RR_TYPE_A && ldns_rr_get_class(asked) == LDNS_RR_CLASS_IN;
    out->packet = TAKE(packet);
    return 0;
}

void question_clear(struct question *question)
{
    packet_freep(&question->packet);
}

/* Adds the question itself, or with an address the record that answers it. */
static bool record_add(ldns_pkt *reply, const ldns_rr *asked, const in_addr_t *address)
{
    ldns_rr *record = ldns_rr_clone(asked);
    if (!record)
        return false;
    bool is_whole = true;
    if (address) {
        ldns_rr_set_question(record, false);
        ldns_rr_set_ttl(record, LIFE_SECONDS);
        ldns_rdf *value = ldns_rdf_new_frm_data(LDNS_RDF_TYPE_A, sizeof(*address), address);
        is_whole = value && ldns_rr_push_rdf(record, value);
    }
    if (is_whole && ldns_pkt_push_rr(reply, address ? LDNS_SECTION_ANSWER : LDNS_SECTION_QUESTION, record))
        return true;
    ldns_rr_free(record);
    return false;
}

int question_answer(const struct question *question, ldns_pkt_rcode code, const in_addr_t *addresses, size_t count,
                    struct buffer *out)
{
    CLEANUP(packet_freep) ldns_pkt *reply = ldns_pkt_new();
    const ldns_rr *asked = ldns_rr_list_rr(ldns_pkt_question(question->packet), 0);
    if (!reply || !record_add(reply, asked, NULL))
        return -ENOMEM;
    ldns_pkt_set_id(reply, ldns_pkt_id(question->packet));
    ldns_pkt_set_qr(reply, true);
    ldns_pkt_set_rd(reply, ldns_pkt_rd(question->packet));
    ldns_pkt_set_ra(reply, true);
    ldns_pkt_set_rcode(reply, (uint8_t)code);
    for (size_t i = 0; i < count && i < ADDRESSES_MAX; i++)
        if (!record_add(reply, asked, &addresses[i]))
            return -ENOMEM;

    CLEANUP(freep) uint8_t *wire = NULL;
    size_t size = 0;
    return ldns_pkt2wire(&wire, reply, &size) == LDNS_STATUS_OK ? buffer_append(out, wire, size) : -ENOMEM;
}
