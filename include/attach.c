/* Having Slurm load us as its burst buffer plugin, and loading the site's own behind us. */
#include "private.h"

#include "src/common/plugin.h"

#if SINCE(23, 2, 0)
#include "src/interfaces/burst_buffer.h"
#else
#include "src/slurmctld/burst_buffer.h"
#endif

/* One of Slurm's settings while it has our value. */
struct redirect {
	char *ours, *sites;
};

static struct redirect type, folders;

/* Ours is never freed, as another thread may be reading it. Slurm frees it if it rereads slurm.conf. */
static void put_back(struct redirect *redirect, char **setting)
{
	if (redirect->ours && *setting == redirect->ours)
		*setting = redirect->sites;
	redirect->ours = NULL;
}

const char *sq_site_plugin_type(void)
{
	return type.ours && slurm_conf.bb_type == type.ours ? type.sites : slurm_conf.bb_type;
}

void sq_undo_redirect(void)
{
	put_back(&type, &slurm_conf.bb_type);
	put_back(&folders, &slurm_conf.plugindir);
}

void sq_redirect(const char *name, const char *folder)
{
	/* Slurm's main thread may be reading them. */
	if (type.ours && slurm_conf.bb_type == type.ours && slurm_conf.plugindir == folders.ours)
		return;
	sq_undo_redirect();
	type = (struct redirect){ xstrdup(name), slurm_conf.bb_type };
	folders = (struct redirect){ xstrdup_printf("%s:%s", folder, slurm_conf.plugindir), slurm_conf.plugindir };
	slurm_conf.plugindir = folders.ours;
	slurm_conf.bb_type = type.ours;
}

void sq_load_burst_buffer(void)
{
	bb_g_init();
}

void sq_unload_burst_buffer(void)
{
	bb_g_fini();
}

void *sq_load_site_plugin(const char *name, const char **names, void **functions, size_t count)
{
	return plugin_context_create("burst_buffer", name, functions, names, count * sizeof(*names));
}

void sq_unload_site_plugin(void *plugin)
{
	plugin_context_destroy(plugin);
}

char *sq_copy_text(const char *text)
{
	return xstrdup(text);
}
